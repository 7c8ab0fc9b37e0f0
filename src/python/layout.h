// Where each version of CPython keeps what dowse reads, in bytes from the start of each structure.
//
// The figures are for 64-bit builds. tests/end_to_end/test_python.py runs every one of them.
#pragma once

#include <array>
#include <cstdint>

namespace dowse::python {

struct Layout {
  uint8_t minor;
  bool is_free_threaded;
  uint8_t object_bytes;  // sizeof(PyObject). The functions at the end follow from it.

  struct {
    uint8_t ascii_letters;
    uint8_t other_letters;
    uint8_t kind_shift;  // Three bits for the size of a letter, then `compact`, then `ascii`.
  } text;

  struct {
    uint8_t frame;        // The innermost, or the _PyCFrame that has it
    int8_t cframe_frame;  // at this place, unless that is negative.
    uint8_t pthread;
  } thread;

  struct {
    uint8_t previous;
    uint8_t code;
    uint8_t position;
    uint8_t entry;  // 3.11 has `is_entry` here, and later versions `owner`.
  } frame;

  struct {
    uint8_t first_line;
    uint8_t file;
    uint8_t name;
    uint8_t lines;
    uint8_t first_traceable;
    uint8_t bytes;  // From 3.11 on, the instructions follow.
  } code;

  // Zero where the runtime says so itself, in its _Py_DebugOffsets.
  struct Lists {
    uint32_t finalizing;
    uint32_t first_interpreter;
    uint32_t next_interpreter;
    uint32_t first_thread;
  } lists;

  constexpr unsigned object_type() const { return object_bytes - 8; }
  constexpr unsigned item_count() const { return object_bytes; }
  constexpr unsigned bytes_data() const { return object_bytes + 16; }
  constexpr unsigned text_state() const { return object_bytes + 16; }
  constexpr unsigned type_name() const { return object_bytes + 8; }
  constexpr unsigned type_basic_size() const { return object_bytes + 16; }
  constexpr unsigned type_dealloc() const { return object_bytes + 32; }
};

inline constexpr unsigned kNextThread = 8;

// clang-format off
inline constexpr auto kLayouts = std::to_array<Layout>({
    { 9, false, 16, {48, 72, 2}, {24, -1, 176}, {24, 32, 104, 0}, {40, 104, 112, 120,   0, 176}, {16, 32, 0,  8}},
    {10, false, 16, {48, 72, 2}, {24, -1, 176}, {24, 32,  96, 0}, {40, 104, 112, 120,   0, 176}, {16, 32, 0,  8}},
    {11, false, 16, {48, 72, 2}, {56,  8, 152}, {48, 32, 56, 68}, {72, 112, 128, 136, 168, 184}, {24, 40, 0, 16}},
    {12, false, 16, {40, 56, 2}, {56,  0, 136}, { 8,  0, 56, 70}, {68, 112, 128, 136, 176, 192}, {24, 40, 0, 72}},
    {13, false, 16, {40, 56, 2}, {72, -1, 152}, { 8,  0, 56, 70}, {68, 112, 128, 136, 184, 200}, {}},
    {14, false, 16, {40, 56, 2}, {72, -1, 152}, { 8,  0, 56, 74}, {68, 112, 128, 136, 192, 208}, {}},
    {14,  true, 32, {56, 72, 8}, {72, -1, 152}, { 8,  0, 56, 78}, {84, 128, 144, 152, 208, 232}, {}},
});
// clang-format on

}  // namespace dowse::python
