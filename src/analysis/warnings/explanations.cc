#include "analysis/warnings/explanations.h"

namespace dowse::analysis {

namespace proto = capture::proto;

std::string ExplanationOf(proto::Obstacle obstacle) {
  switch (obstacle) {
    case proto::OBSTACLE_STATIC:
      return "it is statically linked (as most Go programs are), so nothing can be preloaded. Link "
             "it dynamically";
    case proto::OBSTACLE_SETUID:
      return "it is setuid or setgid, so the loader ignores LD_PRELOAD. Run dowse as the program's "
             "owner";
    case proto::OBSTACLE_MUSL:
      return "it uses musl, which the dowse that recorded it could not enter";
    case proto::OBSTACLE_OTHER_ARCHITECTURE:
      return "it is a 32-bit program, or one for another CPU";
    case proto::OBSTACLE_AGENT_UNREADABLE:
      return "it cannot read the agent's file, as another user or in another root. Install dowse "
             "where it can";
    case proto::OBSTACLE_OWN_MALLOC:
      return "an allocator built into the executable defines malloc itself, and was not hooked. "
             "Link the allocator as a shared library";
    case proto::OBSTACLE_NO_SHARED_MEMORY:
      return "it could not share memory with the collector. Raise its limits on file size and "
             "address space";
    case proto::OBSTACLE_GO:
      return "it is a Go program, whose heap does not come from malloc. Only C code's calls are "
             "shown; use Go's own pprof";
    case proto::OBSTACLE_BUILT_IN_ALLOCATOR:
      return "it has an allocator built into the executable. Only calls to the C library's are "
             "shown";
    case proto::OBSTACLE_COLLECTOR_LIMITS:
      return "dowse itself ran out of descriptors or address space. Raise the hard limit with "
             "ulimit -n or -v";
    case proto::OBSTACLE_ATTACHED_PARENT:
      return "an attach covers forks, but not the programs that they start. Add --later and "
             "--name, or --all";
    case proto::OBSTACLE_OLD_LIBC:
      return "its glibc was too old for the dowse that recorded it";
    case proto::OBSTACLE_NO_AGENT:
      return "the agent never started in it. It may have failed to load, or have file capabilities";
    default:
      return "the cause is not known to this version of dowse";
  }
}

const char* ExplanationOf(proto::Interruption interruption, const proto::Start& start) {
  // An import of dowse's own export still knows its --buffer.
  const bool is_foreign = start.has_import() && start.ring_bytes() == 0;
  switch (interruption) {
    case proto::INTERRUPTION_RING_FULL:
      return is_foreign ? "a buffer overran. Use a larger shmem_size_bytes, or block_client"
                        : "a buffer overran under --when-full stop. Use a larger --buffer, or "
                          "--when-full wait";
    case proto::INTERRUPTION_CLOCK_DENIED:
      return "it entered a sandbox in which the clock cannot be read";
    case proto::INTERRUPTION_CORRUPT:
      return "its buffer was corrupt. The program probably writes through a wild pointer";
    default:
      return "the cause is not known to this version of dowse";
  }
}

}  // namespace dowse::analysis
