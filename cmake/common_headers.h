// Precompiled for all code that runs outside the program. Files still include what they use.
#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>
#include <fmt/core.h>
#include <google/protobuf/generated_message_util.h>
#include <google/protobuf/repeated_field.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <vector>
