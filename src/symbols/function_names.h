// The full names of the functions in one binary's DWARF.
//
// GCC gives no linkage name to a function that other files cannot see, so its name is put together
// from the scopes around its declaration. After dwz or link-time optimisation, that declaration is
// in another unit than the code.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <string>
#include <vector>

namespace dowse::symbols {

class FunctionNames {
 public:
  // `symbol` is the function's name according to the symbol table, or empty.
  std::string Of(Dwarf_Die function, const std::string& symbol);

 private:
  // A namespace, class or function.
  struct Scope {
    Dwarf_Die die;
    uint32_t number;  // From one, among the lambdas beside it or the other unnamed types.
    bool is_lambda;
  };

  void Index(Dwarf_Die parent, uint32_t scope, std::vector<uint32_t>& unnamed, int depth);
  void IndexScope(Dwarf_Die die, uint32_t scope, int depth);
  uint32_t ScopeAround(Dwarf_Die die);
  static std::string NameOf(Scope scope);
  std::string Qualified(Dwarf_Die function);
  std::string WithClosureNumbers(std::string name, Dwarf_Die function);

  absl::flat_hash_set<const void*> indexed_units_;
  std::vector<Scope> scopes_{Scope{}};                       // The first stands for none.
  absl::flat_hash_map<const void*, uint32_t> scope_around_;  // By the address of an entry.
};

}  // namespace dowse::symbols
