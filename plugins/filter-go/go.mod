module pillion.invalid/filter

go 1.26

require (
	github.com/goccy/go-json v0.12.0
	pillion.invalid/pillion v0.0.0
)

replace pillion.invalid/pillion => ../../sdk/go
