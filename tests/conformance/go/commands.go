package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"pillion.invalid/pillion"
)

func (c config) obeyHeaders(record pillion.Record, out *pillion.Output) error {
	obeyed := false
	for name, command := range record.Headers() {
		if name != "do" {
			continue
		}
		obeyed = true
		if err := c.obey(string(command), record, out); err != nil {
			return err
		}
	}
	if !obeyed {
		out.Forward(record)
	}
	return nil
}

func (c config) obey(command string, record pillion.Record, out *pillion.Output) error {
	if verb, argument, ok := strings.Cut(command, " "); ok {
		number, err := strconv.Atoi(argument)
		if err != nil {
			return err
		}
		return obeyWithNumber(verb, number, record, out)
	}
	key, value := record.Key(), record.Value()
	switch command {
	case "forward":
		out.Forward(record)
	case "drop":
	case "copy":
		var headers []pillion.Option
		for name, value := range record.Headers() {
			headers = append(headers, pillion.Header(name, value))
		}
		out.Emit(key, value, headers...)
	case "stamp":
		out.Forward(record, pillion.Header("by", []byte("sdk")), pillion.To("audit"))
	case "describe":
		out.Emit(nil, describe(record))
	case "json":
		var parsed struct{ N json.RawMessage }
		if err := record.JSON(&parsed); err != nil {
			return err
		}
		return out.EmitJSON(key, []any{parsed.N})
	case "retry":
		return pillion.RetryAfter("busy", 1500*time.Millisecond)
	case "config":
		out.Emit(nil, []byte(c.Greeting))
	case "measure":
		out.Count("seen", 2, "kind", "a")
		out.Gauge("depth", 7)
		out.Observe("size", 1.5)
	case "put":
		out.State().Put(key, value)
	case "delete":
		out.State().Delete(key)
	case "get":
		stored, err := out.State().Get(key)
		out.Emit(key, stored)
		return err
	case "get-many":
		keys := bytes.Split(value, []byte(","))
		values, err := out.State().GetMany(keys)
		for i, stored := range values {
			out.Emit(keys[i], stored)
		}
		return err
	default:
		return obeyWithText(command, record, out)
	}
	return nil
}

func obeyWithText(command string, record pillion.Record, out *pillion.Output) error {
	text, err := record.Text()
	if err != nil {
		return err
	}
	switch command {
	case "text":
		out.Emit(record.Key(), []byte(text+"é"))
	case "reject":
		return pillion.Reject(text)
	case "crash":
		explode(text)
	case "log":
		slog.Debug(text)
		slog.Info(text)
		slog.Warn(text)
		slog.Error(text)
	case "print":
		fmt.Println(text)
	default:
		return fmt.Errorf("unknown command %q", command)
	}
	return nil
}

func obeyWithNumber(verb string, number int, record pillion.Record, out *pillion.Output) error {
	switch verb {
	case "fan":
		for i := range number {
			var options []pillion.Option
			if i%2 == 1 {
				options = append(options, pillion.To("odd"))
			}
			out.Emit([]byte(strconv.Itoa(i)), record.Value(), options...)
		}
	case "put":
		out.State().PutFor(record.Key(), record.Value(), time.Duration(number)*time.Millisecond)
	case "scan":
		entries, err := out.State().Scan(record.Key(), record.Value(), number)
		for _, entry := range entries {
			out.Emit(entry.Key, entry.Value)
		}
		return err
	default:
		return fmt.Errorf("unknown command %q", verb)
	}
	return nil
}

func describe(record pillion.Record) []byte {
	timestamp, headers := "null", 0
	if at, ok := record.Timestamp(); ok {
		timestamp = strconv.FormatInt(at.UnixMilli(), 10)
	}
	for range record.Headers() {
		headers++
	}
	return fmt.Appendf(nil, "%s %d %d %s %s %s %d", record.Topic(), record.Partition(), record.Offset(), timestamp,
		length(record.Key()), length(record.Value()), headers)
}

func length(field []byte) string {
	if field == nil {
		return "null"
	}
	return strconv.Itoa(len(field))
}

func explode(text string) { panic(text) }
