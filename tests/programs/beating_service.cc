// beating_service BOARD MODE: workers check their own work and count their rounds in the file
// BOARD.
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <thread>

#include "program.h"

struct Board {
  uint64_t workers;
  uint64_t interruptions;
  uint64_t rounds[4];
};
static volatile Board* board;

using Blocks = std::array<unsigned char*, 256>;

static void AllocateAndCompute(std::minstd_rand& random, Blocks& blocks) {
  for (int i = 0; i < 50; ++i) {
    unsigned char*& block = blocks[random() % blocks.size()];
    CHECK(block == nullptr || memcmp(block, block + 1, 63) == 0);
    free(block);
    block = static_cast<unsigned char*>(memset(Use(malloc(64 + random() % 4096)), i, 64));
  }
  const auto step = static_cast<double>(random());
  double sum = 0;
  for (int i = 0; i < 4000; ++i) sum += step / 2;
  CHECK(sum == step * 2000);
  sigset_t mask;
  CHECK(pthread_sigmask(SIG_BLOCK, nullptr, &mask) == 0 && sigisemptyset(&mask));
}

static void Work(int worker) {
  std::minstd_rand random(worker + 1);
  Blocks blocks{};
  const int epoll = epoll_create1(0);
  for (epoll_event event{};; board->rounds[worker] = board->rounds[worker] + 1) {
    AllocateAndCompute(random, blocks);
    const int result = worker % 3 == 0   ? epoll_wait(epoll, &event, 1, 2)
                       : worker % 3 == 1 ? poll(nullptr, 0, 2)
                                         : usleep(2000);
    CHECK(result == 0 || errno == EINTR);
    if (result != 0) board->interruptions = board->interruptions + 1;
    if (worker != 3 || board->rounds[worker] % 8 != 0) continue;
    const pid_t child = fork();
    if (child == 0) AllocateAndCompute(random, blocks), _exit(7);
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child && status == W_EXITCODE(7, 0));
  }
}

// As a parser may at start-up. No part of the main stack is blank afterwards.
KEEP void UseMuchStack() {
  char text[256 << 10];
  Use(memset(text, 'x', sizeof text));
}

static void* WorkInCoroutine(void* /*unused*/) {
  constexpr size_t kBytes = 100 << 10;
  static char stack[kBytes];
  ucontext_t coroutine;
  getcontext(&coroutine);
  coroutine.uc_stack = {stack, 0, kBytes};
  makecontext(
      &coroutine, [] { Work(0); }, 0);
  board->workers = 1;
  setcontext(&coroutine);
  return nullptr;
}

// The only thread's own stack lies among the program's data too.
static void WorkWithoutSpareStack() {
  alignas(64) static char stack[256 << 10];
  pthread_attr_t attributes;
  pthread_t thread = 0;
  CHECK(pthread_attr_init(&attributes) == 0 &&
        pthread_attr_setstack(&attributes, stack, sizeof stack) == 0 &&
        pthread_create(&thread, &attributes, WorkInCoroutine, nullptr) == 0);
  pthread_exit(nullptr);
}

int main(int /*count*/, char** words) {
  board = static_cast<Board*>(
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, open(words[1], O_RDWR), 0));
  const std::string mode = words[2];
  if (mode == "no_spare_stack") WorkWithoutSpareStack();
  if (mode == "coroutine") UseMuchStack(), WorkInCoroutine(nullptr);
  for (int worker = 1; worker < 4; ++worker) std::thread(Work, worker).detach();
  board->workers = 4;
  Work(0);
}
