// A qemu plugin that counts the guest's instructions in the first 8 bytes of a file: -plugin count.so,to=FILE
// Distributions ship no header for plugins, so the few calls are declared here. API_VERSION comes by -D.
#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

size_t qemu_plugin_tb_n_insns(void* block);
void qemu_plugin_register_vcpu_tb_exec_cb(void* block, void (*run)(unsigned, void*), int flags, void* data);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*translated)(uint64_t, void*));

int qemu_plugin_version = API_VERSION;
static uint64_t* count;

static void run(unsigned cpu, void* instructions) {
    __atomic_fetch_add(count, (uintptr_t)instructions, __ATOMIC_RELAXED);
}

static void translated(uint64_t id, void* block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, run, 0, (void*)qemu_plugin_tb_n_insns(block));
}

int qemu_plugin_install(uint64_t id, void* info, int argc, char** argv) {
    count = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[0] + strlen("to="), O_RDWR), 0);
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    return count == MAP_FAILED;
}
