// Package packed reads and writes the columns, blobs and records that plugin.wit describes.
package packed

import "encoding/binary"

// NoIndex stands for "none in particular" in a column of indexes.
const NoIndex = 1<<32 - 1

// Uint32s is a column of little-endian numbers.
type Uint32s []byte

func (c Uint32s) Len() int           { return len(c) / 4 }
func (c Uint32s) At(i int) uint32    { return binary.LittleEndian.Uint32(c[4*i:]) }
func (c *Uint32s) Push(n uint32)     { *c = binary.LittleEndian.AppendUint32(*c, n) }
func (c *Uint32s) Truncate(keep int) { *c = (*c)[:4*keep] }

// Int64s is a column of little-endian numbers.
type Int64s []byte

func (c Int64s) Len() int           { return len(c) / 8 }
func (c Int64s) At(i int) int64     { return int64(binary.LittleEndian.Uint64(c[8*i:])) }
func (c *Int64s) Push(n int64)      { *c = binary.LittleEndian.AppendUint64(*c, uint64(n)) }
func (c *Int64s) Truncate(keep int) { *c = (*c)[:8*keep] }
