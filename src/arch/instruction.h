// What a Decoder tells of an instruction, on any CPU.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace dowse::arch {

// A step in building or leaving a frame. Registers have their DWARF numbers.
struct Effect {
  enum class Kind : uint8_t {
    kMove,   // number = base + offset
    kLoad,   // number = *(base + offset)
    kStore,  // *(base + offset) = number
  };
  static constexpr unsigned kUnknown = 255;

  Kind kind;
  unsigned number;
  unsigned base;
  int64_t offset = 0;
};

struct Instruction {
  enum class Kind : uint8_t {
    kPlain,
    kPadding,
    kLandingPad,  // An indirect call must arrive at one.
    kCall,
    kConditionalJump,
    kJump,
    kReturn,
    kTrap,
    kSpecial,  // It works only where it is.
  };

  uint64_t address = 0;
  std::string_view bytes;
  Kind kind = Kind::kPlain;
  bool is_direct = false;    // It branches to `target`.
  uint64_t target = 0;       // Otherwise any address that it mentions,
  bool is_relative = false;  // perhaps by its distance.
  uint8_t distance_at = 0;   // Where its bytes have that distance, if they have it whole.
  uint8_t effect_count = 0;
  std::array<Effect, 3> all_effects{};

  uint64_t end() const { return address + bytes.size(); }
  bool falls_through() const {
    return kind != Kind::kJump && kind != Kind::kReturn && kind != Kind::kTrap;
  }
  std::span<const Effect> effects() const { return std::span(all_effects).first(effect_count); }
  void Add(Effect effect) { all_effects.at(effect_count++) = effect; }
};

}  // namespace dowse::arch
