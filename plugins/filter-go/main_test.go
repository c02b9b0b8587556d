package main

import (
	"slices"
	"testing"

	"pillion.invalid/pillion"
	"pillion.invalid/pillion/pilliontest"
)

func TestOnlyPaidOrdersPassAndKeepTheirKeyAndDigits(t *testing.T) {
	result := pilliontest.Run(t, pillion.PerRecord(paidOrders),
		pilliontest.Text("a", `{"id": 1, "status": "new", "amount": 5}`),
		pilliontest.Text("b", `{"note": [{}], "amount": 19.90, "status": "paid", "id": 9007199254740993}`),
		pilliontest.Text("c", ` {"id": "A-7", "status": "p\u0061id", "amount": -1e3}`),
	)
	want := []string{`{"id":9007199254740993,"amount":19.90}`, `{"id":"A-7","amount":-1e3}`}
	if !slices.Equal(result.Values(), want) || string(result.Sent[0].Key) != "b" || len(result.Rejected) > 0 {
		t.Errorf("sent %q, rejected %v", result.Values(), result.Rejected)
	}
}

func TestWhatIsNotAnOrderIsRejected(t *testing.T) {
	good := pilliontest.Text("k", `{"id": 1, "status": "paid", "amount": 5}`)
	for _, value := range []string{
		``,
		`null`,
		`not json`,
		`[1, "paid", 5]`,
		`{"id": 1, "status": "paid"}`,
		`{"id": 1, "amount": 5}`,
		`{"id": null, "status": "paid", "amount": 5}`,
		`{"id": 1, "status": "new", "amount": "5"}`,
		`{"id": 1, "status": 2, "amount": 5}`,
		`{"id": 1-, "status": "paid", "amount": 5}`,
		`{"id": "\x", "status": "paid", "amount": 5}`,
		`{"id": 1, "status": "paid", "amount": 5, "items": [{]}}`,
		`{"id": 1, "status": "paid", "amount": 5, "items": [1 2]}`,
		`{"id": 1, "status": "paid", "amount": 5`,
		`{"id": 1, "status": "paid", "amount": 5} trailing`,
		"{\"id\": 1, \"status\": \"paid\", \"amount\": 5, \"note\": \"\xff\"}",
	} {
		// The good order goes first, so that a field left over from it would show.
		result := pilliontest.Run(t, pillion.PerRecord(paidOrders), good, pilliontest.Text("k", value))
		if len(result.Sent) != 1 || result.Rejected[1] == "" {
			t.Errorf("%s: sent %q, rejected %v", value, result.Values(), result.Rejected)
		}
	}
}
