dowse_library(base
  SOURCES files.cc text.cc units.cc
  USES absl::flat_hash_map absl::flat_hash_set absl::statusor absl::strings fmt::fmt Threads::Threads)
