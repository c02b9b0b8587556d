// The filter on franz-go, at least once. Arguments: brokers, group, input topic, output topic.
package main

import (
	"bytes"
	"context"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"pillion.invalid/filter/orders"
)

const commitInterval = 500 * time.Millisecond

func main() {
	if len(os.Args) != 5 {
		log.Fatal("expected BROKERS GROUP INPUT OUTPUT")
	}
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(os.Args[1], ",")...),
		kgo.ConsumerGroup(os.Args[2]),
		kgo.ConsumeTopics(os.Args[3]),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.DisableAutoCommit(),
		kgo.DefaultProduceTopic(os.Args[4]),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(100*time.Millisecond),
		kgo.MaxBufferedRecords(1<<18),
	)
	if err != nil {
		log.Fatal(err)
	}
	for {
		relay(client)
		if err := client.Flush(context.Background()); err != nil {
			log.Fatal(err)
		}
		// What a failed commit leaves is covered by the next one, or read again.
		if err := client.CommitUncommittedOffsets(context.Background()); err != nil {
			log.Print(err)
		}
	}
}

// relay filters records until the next commit is due.
func relay(client *kgo.Client) {
	due, cancel := context.WithTimeout(context.Background(), commitInterval)
	defer cancel()
	var filter orders.Filter
	var summary []byte
	for due.Err() == nil {
		fetches := client.PollFetches(due)
		if err := fetches.Err(); err != nil && due.Err() == nil {
			log.Print(err)
		}
		fetches.EachRecord(func(order *kgo.Record) {
			var err error
			if summary, err = filter.AppendPaid(summary[:0], order.Value); err != nil {
				log.Fatal(err)
			}
			if len(summary) > 0 {
				paid := &kgo.Record{Key: order.Key, Value: bytes.Clone(summary), Timestamp: order.Timestamp}
				client.Produce(context.Background(), paid, mustSucceed)
			}
		})
	}
}

func mustSucceed(_ *kgo.Record, err error) {
	if err != nil {
		log.Fatal(err)
	}
}
