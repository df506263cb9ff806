"""Sampling a program with its callers does not change what the program does."""

import pytest

import helpers
from hotforge import pgo

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]

MAIN = r"""#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
static char *page;
static volatile long handled, written, is_done;
static void on_fault(int number, siginfo_t *info, void *context) {
    if (info->si_addr != page)
        raise(SIGKILL);
    mprotect(page, 1, PROT_WRITE);
    handled++;
}
static void *fault_often(void *unused) {
    for (; !is_done; written++) {
        mprotect(page, 1, PROT_NONE);
        *(volatile char *)page = 1;
    }
    return unused;
}
__attribute__((noinline)) static void misdescribed(void) {
    __asm__ volatile(".cfi_remember_state\n.cfi_escape %s");
    for (volatile long i = 0; i < 300000000; i++) {} /* spins */
    __asm__ volatile(".cfi_restore_state");
}
int main(void) {
    pthread_t other;
    sigset_t faults;
    struct sigaction own = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, last;
    page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &own, NULL);
    pthread_create(&other, NULL, fault_often, NULL);
    misdescribed();
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    pthread_sigmask(SIG_BLOCK, &faults, NULL);
    misdescribed();
    is_done = 1;
    pthread_join(other, NULL);
    sigaction(SIGSEGV, NULL, &last);
    puts("done");
    return handled != written || last.sa_sigaction != on_fault;
}
"""
WRONG_FRAMES = {"at address 0": "0x0f, 2, 0x30, 0x06", "by an unknown operation": "0x0f, 1, 0xff"}
"""DWARF expressions for where a frame is."""


@pytest.mark.parametrize("frame", WRONG_FRAMES)
def test_a_wrong_unwind_table_harms_neither_the_program_nor_its_own_fault_handler(frame):
    source = helpers.write("source", main_c=MAIN % WRONG_FRAMES[frame])
    found = pgo.hotspots(source, build="$CC -O1 main.c -pthread -o tool", train="tool")
    assert next(each for each in found.lines if "spins" in each.text).share > 0.05
