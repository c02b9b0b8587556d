module pillion.invalid/pillion

go 1.26
