// The overlay's surroundings under Verilator: a processor on its AXI-Lite port and DRAM on its AXI port.
// Python calls the C functions at the end.
#include <cstdint>
#include <cstring>
#include <deque>
#include <map>

#include "Vspikeloom.h"
#if VM_TRACE
#include "verilated_vcd_c.h"
#endif

namespace {

constexpr int BEAT_BYTES = 8, MAX_BEATS = 16, PAGE_BYTES = 4096, OPEN_BURSTS = 8;
constexpr int OKAY = 0, DECODE_ERROR = 3;
constexpr int REGISTER_PATIENCE = 100;  // cycles

// When one AXI channel may move. Seeded, it pauses often and briefly, and now and then for long enough to
// empty or fill a FIFO.
class Stalls {
  public:
    Stalls(int64_t seed, int channel) : enabled(seed >= 0), state(seed * 8 + channel) {}

    bool open() {
        if (!enabled) return true;
        if (pause) return --pause, false;
        const uint32_t draw = random();
        if (draw % 2048 == 1) pause = draw / 2048 % 3000;
        if (draw % 4 == 0) pause = draw / 4 % 6;
        return true;
    }

  private:
    uint32_t random() {
        state = state * 6364136223846793005u + 1442695040888963407u;  // Knuth's MMIX generator
        return state >> 32;
    }

    const bool enabled;
    uint64_t state;
    uint32_t pause = 0;
};

struct Burst {
    uint64_t address;
    int beats;
    uint64_t due;  // the cycle from which it is answered
    int response;
    int id;
    int step;  // bytes a beat
};

struct Region {
    uint8_t* bytes;
    uint64_t size;
};

}  // namespace

struct Board {
    struct OneThread : VerilatedContext {
        OneThread() { threads(1); }
    } context;
    Vspikeloom top{&context};
    std::map<uint64_t, Region> regions;
    std::deque<Burst> reads, writes, acknowledgements;
    Stalls ar, r, aw, w, b;
    const int latency;
    uint64_t cycles = 0;
    const char* violation = nullptr;
#if VM_TRACE
    VerilatedVcdC waveform;
#endif

    Board(int64_t seed, int latency, const char* waveform_path)
        : ar(seed, 0), r(seed, 1), aw(seed, 2), w(seed, 3), b(seed, 4), latency(latency) {
#if VM_TRACE
        context.traceEverOn(true);
        top.trace(&waveform, 99);
        waveform.open(waveform_path);
#endif
        top.s_axi_wstrb = 0xF;
        top.s_axi_bready = top.s_axi_rready = 1;
        top.aresetn = 0;
        for (int i = 0; i < 16; i++) tick();
        top.aresetn = 1;
    }

    // A model unregisters itself from the thread's current context, which may be another board's.
    ~Board() { Verilated::threadContextp(&context); }

    uint8_t* locate(uint64_t address) {
        address -= address % BEAT_BYTES;
        auto above = regions.upper_bound(address);
        if (above == regions.begin()) return nullptr;
        const auto& [start, region] = *--above;
        return address + BEAT_BYTES <= start + region.size ? region.bytes + (address - start) : nullptr;
    }

    Burst accept(uint64_t address, int beats, int id, int size) {
        if (beats > MAX_BEATS) violation = "a burst has more than 16 beats";
        if (address % PAGE_BYTES + (beats << size) > PAGE_BYTES) violation = "a burst crosses 4 KiB";
        return {address, beats, cycles + latency, OKAY, id, 1 << size};
    }

    void store_beat() {
        Burst& burst = writes.front();
        uint8_t* target = locate(burst.address);
        if (!target) burst.response = DECODE_ERROR;
        for (int i = 0; target && i < BEAT_BYTES; i++)
            if (top.m_axi_wstrb >> i & 1) target[i] = top.m_axi_wdata >> 8 * i;
        burst.address += burst.step;
        if (top.m_axi_wlast != (--burst.beats == 0)) violation = "WLAST is misplaced";
        if (burst.beats) return;
        burst.due = cycles + latency;
        acknowledgements.push_back(burst);
        writes.pop_front();
    }

    bool is_due(const std::deque<Burst>& bursts) { return !bursts.empty() && bursts.front().due <= cycles; }

    void offer() {
        top.m_axi_arready = ar.open() && reads.size() < OPEN_BURSTS;
        top.m_axi_awready = aw.open() && writes.size() < OPEN_BURSTS;
        top.m_axi_wready = w.open() && !writes.empty();
        if (r.open() && !top.m_axi_rvalid && is_due(reads)) {
            const uint8_t* source = locate(reads.front().address);
            if (source) std::memcpy(&top.m_axi_rdata, source, BEAT_BYTES);
            top.m_axi_rresp = source ? OKAY : DECODE_ERROR;
            top.m_axi_rlast = reads.front().beats == 1;
            top.m_axi_rid = reads.front().id;
            top.m_axi_rvalid = 1;
        }
        if (b.open() && !top.m_axi_bvalid && is_due(acknowledgements)) {
            top.m_axi_bresp = acknowledgements.front().response;
            top.m_axi_bid = acknowledgements.front().id;
            top.m_axi_bvalid = 1;
        }
    }

    void set_clock(int level) {
        top.aclk = level;
        top.eval();
#if VM_TRACE
        waveform.dump(10 * cycles + 5 * level);  // nanoseconds at 100 MHz
#endif
    }

    void tick() {
        offer();
        set_clock(0);
        if (top.m_axi_wvalid && top.m_axi_wready) store_beat();
        if (top.m_axi_arvalid && top.m_axi_arready)
            reads.push_back(accept(top.m_axi_araddr, top.m_axi_arlen + 1, top.m_axi_arid, top.m_axi_arsize));
        if (top.m_axi_awvalid && top.m_axi_awready)
            writes.push_back(accept(top.m_axi_awaddr, top.m_axi_awlen + 1, top.m_axi_awid, top.m_axi_awsize));
        const bool beat_taken = top.m_axi_rvalid && top.m_axi_rready;
        const bool acknowledged = top.m_axi_bvalid && top.m_axi_bready;
        const bool read_address_taken = top.s_axi_arready;
        const bool write_address_taken = top.s_axi_awready, write_data_taken = top.s_axi_wready;
        set_clock(1);
        cycles++;

        if (read_address_taken) top.s_axi_arvalid = 0;
        if (write_address_taken) top.s_axi_awvalid = 0;
        if (write_data_taken) top.s_axi_wvalid = 0;
        if (beat_taken) {
            top.m_axi_rvalid = 0;
            reads.front().address += reads.front().step;
            if (--reads.front().beats == 0) reads.pop_front();
        }
        if (acknowledged) {
            top.m_axi_bvalid = 0;
            acknowledgements.pop_front();
        }
    }

    void await(const CData& valid) {
        for (int i = 0; i < REGISTER_PATIENCE && !valid; i++) tick();
        if (!valid) violation = "a register access was never answered";
    }

    uint32_t read(uint32_t offset) {
        top.s_axi_araddr = offset;
        top.s_axi_arvalid = 1;
        await(top.s_axi_rvalid);
        const uint32_t value = top.s_axi_rdata;
        tick();
        return value;
    }

    void write(uint32_t offset, uint32_t value) {
        top.s_axi_awaddr = offset;
        top.s_axi_wdata = value;
        top.s_axi_awvalid = top.s_axi_wvalid = 1;
        await(top.s_axi_bvalid);
        tick();
    }
};

#pragma GCC visibility push(default)
extern "C" {
Board* board_open(int64_t seed, int latency, const char* waveform) { return new Board(seed, latency, waveform); }
void board_close(Board* board) { delete board; }
uint32_t board_read(Board* board, uint32_t offset) { return board->read(offset); }
void board_write(Board* board, uint32_t offset, uint32_t value) { board->write(offset, value); }
void board_run(Board* board, uint64_t cycles) { while (cycles--) board->tick(); }
void board_map(Board* board, uint64_t address, uint8_t* bytes, uint64_t size) { board->regions[address] = {bytes, size}; }
void board_unmap(Board* board, uint64_t address) { board->regions.erase(address); }
uint64_t board_cycles(Board* board) { return board->cycles; }
const char* board_violation(Board* board) { return board->violation; }
}
