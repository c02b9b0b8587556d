module conformance

go 1.26

require pillion.invalid/pillion v0.0.0

replace pillion.invalid/pillion => ../../../sdk/go
