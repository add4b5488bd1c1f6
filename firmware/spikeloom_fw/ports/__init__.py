"""Ports for real hardware: PYNQ with DMA, MicroPython with mapped registers, and the UART bridge."""
