// The ULX3S's top module under Verilator, touched only at its pins: a clock, and a UART on each of two lines.
// The PLL is a wire here, so the clock pin runs at the engine's rate. Python calls the C functions at the end.
#include <cstdint>
#include <deque>

#include "Vspikeloom.h"

namespace {

constexpr int BITS = 10;  // a start bit, a byte and a stop bit

// The far end of one line. Times are in bits since a byte's start; a negative one means idle.
struct Uart {
    std::deque<uint8_t> sending, received;
    double sent = -1, heard = -1;
    int bits = 0, shifted = 0;

    bool drive(double rate) {
        if (sent >= BITS) sending.pop_front(), sent = sending.empty() ? -1 : sent - BITS;
        if (sent < 0 && !sending.empty()) sent = 0;
        if (sent < 0) return true;
        const bool level = (sending.front() << 1 | 1 << 9) >> int(sent) & 1;
        sent += rate;
        return level;
    }

    void listen(bool level, double rate) {
        if (heard < 0 && level) return;
        if (heard < 0) heard = bits = shifted = 0;
        if (heard >= bits + 0.5) shifted |= level << bits++;
        heard += rate;
        if (bits < BITS) return;
        if (level) received.push_back(shifted >> 1);
        heard = -1;
    }
};

}  // namespace

struct Board {
    struct OneThread : VerilatedContext {
        OneThread() { threads(1); }
    } context;
    Vspikeloom top{&context};
    Uart pc, esp32;
    const double rate;
    uint64_t cycles = 0;

    explicit Board(double rate) : rate(rate) {
        for (int i = 0; i < 32; i++) tick();
    }

    // A model unregisters itself from the thread's current context, which may be another board's.
    ~Board() { Verilated::threadContextp(&context); }

    Uart& uart(int line) { return line ? esp32 : pc; }

    void tick() {
        top.ftdi_txd = pc.drive(rate);
        top.wifi_txd = esp32.drive(rate);
        top.clk_25mhz = 0;
        top.eval();
        top.clk_25mhz = 1;
        top.eval();
        if (++cycles < 16) return;  // the outputs settle during the reset
        pc.listen(top.ftdi_rxd, rate);
        esp32.listen(top.wifi_rxd, rate);
    }

    // Runs until all is sent and the line has been quiet: for two bytes after a reply, or else for `patience`.
    int read(Uart& uart, uint8_t* bytes, int size, uint64_t patience) {
        for (uint64_t quiet = 0; quiet < (uart.received.empty() ? patience : 2 * BITS / rate);) {
            tick();
            quiet = uart.sending.empty() && uart.heard < 0 ? quiet + 1 : 0;
        }
        int count = 0;
        for (; count < size && !uart.received.empty(); uart.received.pop_front()) bytes[count++] = uart.received.front();
        return count;
    }
};

#pragma GCC visibility push(default)
extern "C" {
Board* board_open(double rate) { return new Board(rate); }
void board_close(Board* board) { delete board; }
void board_write(Board* board, int line, const uint8_t* bytes, int size) {
    while (size--) board->uart(line).sending.push_back(*bytes++);
}
int board_read(Board* board, int line, uint8_t* bytes, int size, uint64_t patience) {
    return board->read(board->uart(line), bytes, size, patience);
}
uint64_t board_cycles(Board* board) { return board->cycles; }
}
