#include "symbols/debug_search.h"

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <zlib.h>

#include "symbols/debuginfod.h"

namespace dowse::symbols {
namespace {

namespace fs = std::filesystem;

uint32_t CrcOf(const elf::Binary& file) {
  const UniqueFd reader = Reopen(file.fd(), O_RDONLY);
  uLong crc = 0;
  for (std::string bytes; ReadUpTo(reader.get(), 1 << 20, bytes) && !bytes.empty(); bytes.clear())
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return crc;
}

// Where GDB and libdw look. Below each root, /a/b/program has a/b/NAME, b/NAME and NAME.
void AddPlacesByName(const fs::path& from, fs::path name, const std::vector<fs::path>& roots,
                     std::vector<fs::path>& places) {
  if (name.empty()) name = from.filename() += ".debug";
  const fs::path folder = from.parent_path();
  places.push_back(folder / name);
  name = name.filename();
  for (const char* inner : {".debug", ".dwz"}) places.push_back(folder / inner / name);
  for (const fs::path& root : roots) {
    const std::string steps = folder.string() + "/";
    for (size_t slash = steps.find('/'); slash != std::string::npos;
         slash = steps.find('/', slash + 1))
      places.push_back(root / steps.substr(slash + 1) / name);
    places.push_back(root / ".dwz" / name);
  }
}

std::vector<fs::path> PlacesFor(const DebugLink& link,
                                const std::vector<std::string>& directories) {
  std::vector<fs::path> roots(directories.begin(), directories.end());
  roots.emplace_back("/usr/lib/debug");
  std::vector<fs::path> places;
  if (const std::string id = absl::BytesToHexString(link.build_id); !id.empty()) {
    for (const fs::path& root : roots)
      places.push_back(root / ".build-id" / id.substr(0, 2) / (id.substr(2) + ".debug"));
  }
  if (link.from.empty()) return places;
  AddPlacesByName(link.from, link.name, roots, places);
  std::error_code error;
  if (const fs::path real = fs::canonical(link.from, error); !error && real != link.from)
    AddPlacesByName(real, link.name, roots, places);
  return places;
}

std::shared_ptr<const elf::Binary> OpenIfLinked(const fs::path& place, const DebugLink& link) {
  UniqueFd fd = OpenRegularFile(place);
  std::error_code ignored;
  if (!fd.valid() || fs::equivalent(place, link.from, ignored)) return nullptr;
  auto file = elf::Binary::Open(std::move(fd), fs::canonical(place, ignored));
  if (file == nullptr) return nullptr;
  const bool is_right = link.build_id.empty() ? !link.name.empty() && CrcOf(*file) == link.crc
                                              : file->build_id() == link.build_id;
  return is_right ? file : nullptr;
}

}  // namespace

std::shared_ptr<const elf::Binary> FindDebugFile(const DebugLink& link,
                                                 const std::vector<std::string>& directories,
                                                 Reach reach) {
  for (const fs::path& place : PlacesFor(link, directories)) {
    if (auto file = OpenIfLinked(place, link)) return file;
  }
  if (auto file = OpenIfLinked(CachePathOf(link.build_id), link)) return file;
  if (reach == Reach::kLocalFiles || !Download(link.build_id)) return nullptr;
  return OpenIfLinked(CachePathOf(link.build_id), link);
}

}  // namespace dowse::symbols
