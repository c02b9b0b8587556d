module dedupe

go 1.26

require (
	github.com/tidwall/gjson v1.22.1
	pillion.invalid/pillion v0.0.0
)

require (
	github.com/tidwall/match v1.2.2 // indirect
	github.com/tidwall/pretty v1.3.2 // indirect
)

replace pillion.invalid/pillion => ../../sdk/go
