package main

import "pillion.invalid/pillion"

type order struct {
	Amount float64 `json:"amount"`
}

// largeOrders is called for each record. An error rejects that record.
func largeOrders(record pillion.Record, out *pillion.Output) error {
	var o order
	if err := record.JSON(&o); err != nil {
		return err
	}
	if o.Amount >= 1000 {
		out.Forward(record)
	}
	return nil
}

var plugin = pillion.PerRecord(largeOrders)

func init() { pillion.Export(plugin) }

// Go wants a main, but a plugin's never runs.
func main() {}
