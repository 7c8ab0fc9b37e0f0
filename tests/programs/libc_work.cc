// libc_work WAY [wait | PROGRAM]: uses parts of libc that differ between its versions.
#include <aio.h>
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "program.h"

void* hoard[32];

// Most of its time is in libc, or in what that calls back.
KEEP void Sort() {
  static char texts[2000][16];
  for (int round = 0; round < 200; ++round) {
    for (unsigned i = 0; i < 2000; ++i) CHECK(snprintf(texts[i], 16, "%u", i * 2654435761U) > 0);
    qsort(texts, 2000, 16, [](const void* left, const void* right) {
      return strcmp(static_cast<const char*>(left), static_cast<const char*>(right));
    });
  }
}

KEEP void Sleep() { CHECK(usleep(300'000) == 0); }

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;

KEEP void Hog() {
  CHECK(pthread_rwlock_wrlock(&table_lock) == 0);
  pthread_t thread{};
  const auto read = [](void* /*unused*/) -> void* {
    CHECK(pthread_rwlock_rdlock(&table_lock) == 0 && pthread_rwlock_unlock(&table_lock) == 0);
    return nullptr;
  };
  CHECK(pthread_create(&thread, nullptr, read, nullptr) == 0 && usleep(100'000) == 0);
  CHECK(pthread_rwlock_unlock(&table_lock) == 0 && pthread_join(thread, nullptr) == 0);
}

static void StartTimer() {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD;
  event.sigev_notify_function = [](sigval /*unused*/) {};
  timer_t timer{};
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
}

static void StartWrite() {
  static aiocb request;
  request.aio_fildes = STDERR_FILENO;
  CHECK(aio_write(&request) == 0);
}

static void Cancel() {
  pthread_t thread{};
  const auto wait = [](void* /*unused*/) -> void* { return pause(), nullptr; };
  CHECK(pthread_create(&thread, nullptr, wait, nullptr) == 0);
  CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, nullptr) == 0);
}

static void Spawn(char** command) {
  using Function = int (*)(int*, const char*, void*, void*, char**, char**);
  const auto spawn = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, "pidfd_spawn"));
  int pidfd = -1;
  CHECK(spawn(&pidfd, command[0], nullptr, nullptr, command, command + 1) == 0 &&
        wait(nullptr) > 0);
}

int main(int count, char** words) {
  const auto is = [&](const char* way) { return strcmp(words[1], way) == 0; };
  if (is("sleep")) return Sleep(), 0;
  if (is("contend")) return Hog(), 0;
  if (is("spawn")) return Spawn(words + 2), 0;
  if (is("hoard")) {
    for (void*& block : hoard) block = memset(Use(malloc(4 << 20)), 1, 4 << 20);
    while (getchar() != EOF) dprintf(STDOUT_FILENO, "%d 0\n", getpid());
    return 0;
  }
  if (is("timer")) StartTimer();
  if (is("aio")) StartWrite();
  if (is("cancel")) Cancel();
  if (count == 2) return Sort(), 0;
  pollfd input{STDIN_FILENO, POLLIN, 0};
  CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6 && poll(&input, 1, -1) == 1);
  SayOk();
}
