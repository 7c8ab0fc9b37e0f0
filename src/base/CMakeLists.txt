dowse_library(base
  SOURCES files.cc output_file.cc progress.cc text.cc units.cc
  USES absl::flat_hash_map absl::flat_hash_set absl::statusor absl::strings absl::time absl::cleanup fmt::fmt Threads::Threads)
