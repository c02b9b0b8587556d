"""The part of the SDK that runs only inside WebAssembly.

componentize-py imports `entry` in the guest during the build, and the plugin's file is a snapshot of that interpreter.
"""

FAILURE_MARK = "pillion-sdk: "
"""Starts the line that `pillion_sdk.build` picks out of componentize-py's output."""
