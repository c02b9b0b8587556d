// This plugin emits {"id":..,"amount":..} for each paid order, under the order's key.
package main

import (
	"pillion.invalid/filter/orders"
	"pillion.invalid/pillion"
)

var (
	filter  orders.Filter
	summary []byte
)

func paidOrders(record pillion.Record, out *pillion.Output) error {
	value, err := record.UTF8()
	if err != nil {
		return err
	}
	if summary, err = filter.AppendPaid(summary[:0], value); len(summary) > 0 {
		out.Emit(record.Key(), summary)
	}
	return err
}

func init() { pillion.Export(pillion.PerRecord(paidOrders)) }

func main() {}
