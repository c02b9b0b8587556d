// Package abi joins a plugin to the canonical ABI of plugin.wit. All of the SDK's unsafe code is in its memory file.
// A native build exports nothing.
package abi

import "pillion.invalid/pillion/internal/world"

// Plugin is what the module's exports serve.
var Plugin world.Start
