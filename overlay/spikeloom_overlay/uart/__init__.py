"""The engine and its registers behind UARTs, for a board with no processor. See `spikeloom_fw.bridge`."""
