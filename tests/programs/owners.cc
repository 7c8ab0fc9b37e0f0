// owners CASE: builds a heap whose ownership is known. For each owner it prints a line with a name
// and the bytes that mallinfo2 saw it take, then "end" and all the bytes in use, and waits.
#include <malloc.h>

#include <cstdio>
#include <cstring>
#include <deque>
#include <forward_list>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "program.h"

constexpr int kCount = 5000;

struct Shape {
  virtual ~Shape() = default;
};
struct Circle : Shape {
  char body[500]{};
};
struct Blob {
  char bytes[1000]{};
};
struct Link {
  Link* next;
  Link* previous;
  Blob* blob;
};
struct Entry {
  Entry* next;
  char* key;
  void* value;
};
struct Table {
  Entry** buckets;
  size_t size;
};
struct Database {
  int id;
  Table* table;
};
struct Family {
  Family* parent;
  std::vector<std::unique_ptr<Family>> children;
  Blob blob;
};

std::vector<std::unique_ptr<Shape>> shapes;
std::map<int, std::string> names;
std::set<long> numbers;
std::unordered_map<std::string, std::vector<int>> postings;
std::list<Blob> queue;
std::forward_list<std::string> lines;
std::deque<std::unique_ptr<Blob>> backlog;
std::vector<std::shared_ptr<Blob>> readers;
std::map<int, std::shared_ptr<Blob>> writers;
std::map<int, std::map<int, std::vector<std::string>>> nested;
std::map<int, std::string>::iterator cursor;
std::unordered_map<int, std::list<Blob>::iterator> by_key;
std::vector<Blob*> owned;
std::vector<Blob*> scratch;
std::vector<void*> small;
Link* ring;
std::unique_ptr<Family> family;
struct {
  long started;
  Database* db;
} server;
thread_local std::vector<std::string> buffers;

static size_t InUse() {
#if __GLIBC_PREREQ(2, 33)
  const auto figures = mallinfo2();
#else
  const auto figures = mallinfo();
#endif
  return figures.uordblks + figures.hblkhd;
}

static void Measure(const char* name, const std::function<void()>& fill) {
  const size_t before = InUse();
  fill();
  dprintf(STDOUT_FILENO, "%s %zu\n", name, InUse() - before);
}

static void Finish() {
  dprintf(STDOUT_FILENO, "end %zu\n", InUse());
  char letter = 0;
  while (read(STDIN_FILENO, &letter, 1) == 1) {
    Measure("grew", [] {
      for (int i = 0; i < kCount; ++i) queue.emplace_back();
    });
  }
  _exit(0);
}

static void FillNames() {
  std::minstd_rand random(1);
  for (int i = 0; i < kCount; ++i)
    names[static_cast<int>(random())] = std::string(100 + i % 200, 'n');
}

static void FillOwned() {
  for (int i = 0; i < kCount; ++i) owned.push_back(new Blob);
}

static Link* NewRing() {
  auto* first = new Link{nullptr, nullptr, new Blob};
  Link* last = first;
  for (int i = 1; i < kCount; ++i) last = last->next = new Link{nullptr, last, new Blob};
  last->next = first;
  first->previous = last;
  return first;
}

static std::unique_ptr<Family> NewFamily(Family* parent, int depth) {
  auto node = std::make_unique<Family>();
  node->parent = parent;
  for (int i = 0; i < 4 && depth != 0; ++i)
    node->children.push_back(NewFamily(node.get(), depth - 1));
  return node;
}

static void FillServer() {
  server.db = static_cast<Database*>(calloc(16, sizeof(Database)));
  for (int id = 0; id < 16; ++id) {
    Table* table = server.db[id].table =
        new Table{static_cast<Entry**>(calloc(100, sizeof(void*))), 100};
    for (int i = 0; i < kCount / 16; ++i)
      table->buckets[i % 100] = new Entry{table->buckets[i % 100], strdup("a key"), calloc(1, 300)};
  }
}

KEEP void Worker(std::promise<void>* ready) {
  std::vector<std::string> jobs;
  Measure("Worker", [&] { jobs.resize(kCount, std::string(400, 'j')); });
  ready->set_value();
  pause();
  Use(&jobs);
}

// In another arena, and with no word left on a live stack.
static void Elsewhere(const std::function<void()>& work) { std::thread(work).join(); }

static const std::map<std::string, void (*)()> kCases{
    {"vector",
     [] {
       Measure("shapes", [] {
         for (int i = 0; i < kCount; ++i) shapes.push_back(std::make_unique<Circle>());
       });
     }},
    {"map", [] { Measure("names", FillNames); }},
    {"set",
     [] {
       Measure("numbers", [] {
         for (long i = 0; i < 10L * kCount; ++i) numbers.insert(i);
       });
     }},
    {"unordered_map",
     [] {
       Measure("postings", [] {
         for (int i = 0; i < kCount; ++i)
           postings[std::string(i % 40, 'w') + std::to_string(i)].resize(50 + i % 50);
       });
     }},
    {"list", [] { Measure("queue", [] { queue.resize(kCount); }); }},
    {"forward_list", [] { Measure("lines", [] { lines.resize(kCount, std::string(300, 'l')); }); }},
    {"deque",
     [] {
       Measure("backlog", [] {
         for (int i = 0; i < 2 * kCount; ++i) backlog.push_back(std::make_unique<Blob>());
         backlog.erase(backlog.begin(), backlog.begin() + kCount);
       });
     }},
    {"nested",
     [] {
       Measure("nested", [] {
         for (int i = 0; i < kCount; ++i) nested[i % 50][i % 700].emplace_back(300, 'x');
       });
     }},
    {"shared",
     [] {
       Measure("readers", [] { readers.resize(kCount); });
       Measure("writers", [] {
         for (int i = 0; i < kCount; ++i) writers[i];
       });
       Measure("[shared", [] {
         for (int i = 0; i < kCount; ++i) readers[i] = writers[i] = std::make_shared<Blob>();
       });
     }},
    {"iterator",
     [] {
       Measure("names", FillNames);
       cursor = std::next(names.begin(), kCount / 2);
     }},
    {"lru",
     [] {
       Measure("queue", [] { queue.resize(kCount); });
       Measure("by_key", [] {
         for (auto at = queue.begin(); at != queue.end(); ++at)
           by_key[static_cast<int>(by_key.size())] = at;
       });
     }},
    {"ring", [] { Measure("ring", [] { ring = NewRing(); }); }},
    {"parents", [] { Measure("family", [] { family = NewFamily(nullptr, 6); }); }},
    {"c_structs", [] { Measure("server", FillServer); }},
    {"spare_capacity",
     [] {
       Measure("owned", FillOwned);
       scratch = owned;
       scratch.clear();
     }},
    {"stale_tails",
     [] {
       Measure("owned", FillOwned);
       small.resize(kCount);
       for (int i = 0; i < kCount; ++i) small[i] = Use(new Link{nullptr, nullptr, owned[i]});
       for (void* block : small) delete static_cast<Link*>(block);
       for (void*& block : small) block = malloc(16);
     }},
    {"lost", [] { Elsewhere([] { Measure("[lost]", [] { Use(NewRing()); }); }); }},
    {"thread",
     [] {
       std::promise<void> ready;
       std::thread(Worker, &ready).detach();
       ready.get_future().wait();
     }},
    {"thread_local",
     [] { Measure("buffers", [] { buffers.resize(kCount, std::string(400, 'b')); }); }},
    {"arenas",
     [] {
       Elsewhere([] {
         Measure("owned", [] {
           for (int i = 0; i < 100'000; ++i) owned.push_back(new Blob);
         });
       });
       Measure("names", FillNames);
     }},
    {"aligned",
     [] {
       Measure("small", [] {
         for (int i = 0; i < 200; ++i)
           small.push_back(aligned_alloc(size_t{64} << i % 8, size_t{8192} << i % 7));
       });
     }},
    {"own_sbrk", [] { Measure("owned", [] { FillOwned(), Use(sbrk(100'000)), FillOwned(); }); }},
    {"holes",
     [] {
       FillOwned(), FillOwned();
       for (size_t i = 0; i < owned.size(); ++i) {
         if (i % 100 != 99) delete std::exchange(owned[i], nullptr);
       }
     }},
    {"fast_bins",
     [] {
       for (int i = 0; i < 10 * kCount; ++i) small.push_back(malloc(8));
       for (int i = 0; i < 10 * kCount; i += 2) free(std::exchange(small[i], nullptr));
       // Any large allocation, as by printf, would empty the bins.
       CHECK(write(STDOUT_FILENO, "end 0\n", 6) == 6 && pause() == 0);
     }},
    {"overflow",
     [] {
       Measure("owned", FillOwned);
       memset(Use(owned[kCount / 2]), 0x41, sizeof(Blob) + 16);
     }},
    {"double_free",
     [] {
       Measure("owned", FillOwned);
       void* block = Use(malloc(200));
       free(Use(block));
       *static_cast<void* volatile*>(Use(block)) = block;
     }},
};

int main(int count, char** words) {
  if (count == 1) {
    for (const auto& [name, fill] : kCases) puts(name.c_str());
    return 0;
  }
  for (int i = 1; i < count; ++i) kCases.at(words[i])();
  Finish();
}
