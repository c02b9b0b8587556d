module peer

go 1.26.0

require (
	github.com/twmb/franz-go v1.22.5
	pillion.invalid/filter v0.0.0
)

require (
	github.com/goccy/go-json v0.12.0 // indirect
	github.com/klauspost/compress v1.20.5 // indirect
	github.com/pierrec/lz4/v4 v4.1.34 // indirect
	github.com/twmb/franz-go/pkg/kmsg v1.15.3 // indirect
)

replace (
	pillion.invalid/filter => ../../../../plugins/filter-go
	pillion.invalid/pillion => ../../../../sdk/go
)
