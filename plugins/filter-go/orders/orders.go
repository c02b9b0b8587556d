// Package orders is the filter's work. The benchmark's native Go peer runs this same code.
package orders

import (
	"errors"

	"github.com/goccy/go-json"
)

var errNotAnOrder = errors.New("an order has a number or string `id`, a string `status` and a number `amount`")

// A Filter reuses its buffers from one order to the next.
type Filter struct{ order order }

// order keeps ID and Amount as written, so that no digit is lost to floating point.
type order struct {
	ID     json.RawMessage `json:"id"`
	Status string          `json:"status"`
	Amount json.RawMessage `json:"amount"`
}

// AppendPaid appends {"id":..,"amount":..} to summary if value is a paid order, and nothing if it is another order.
func (f *Filter) AppendPaid(summary, value []byte) ([]byte, error) {
	o := &f.order
	*o = order{ID: o.ID[:0], Amount: o.Amount[:0]}
	if err := json.Unmarshal(value, o); err != nil {
		return summary, err
	}
	if !(isNumber(o.ID) || isString(o.ID)) || o.Status == "" || !isNumber(o.Amount) {
		return summary, errNotAnOrder
	}
	if o.Status != "paid" {
		return summary, nil
	}
	summary = append(append(summary, `{"id":`...), o.ID...)
	summary = append(append(summary, `,"amount":`...), o.Amount...)
	return append(summary, '}'), nil
}

func isNumber(raw []byte) bool {
	return len(raw) > 0 && (raw[0] == '-' || '0' <= raw[0] && raw[0] <= '9')
}

func isString(raw []byte) bool { return len(raw) > 0 && raw[0] == '"' }
