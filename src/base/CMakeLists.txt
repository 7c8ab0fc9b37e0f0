dowse_library(base
  USES absl::flat_hash_map absl::flat_hash_set absl::statusor absl::strings absl::time absl::cleanup fmt::fmt PkgConfig::re2 Threads::Threads)
