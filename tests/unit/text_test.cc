#include "base/text.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

#include "base/units.h"
#include "symbols/demangle.h"

namespace dowse {
namespace {

using namespace std::chrono_literals;

TEST(Units, Sizes) {
  for (const char* text : {"64K", "64k", "64 KiB", "64kb", " 65536 ", "65536B"})
    EXPECT_EQ(ParseSize(text).value_or(0), 65536U) << text;
  EXPECT_EQ(ParseSize("1.5G").value_or(0), 3U << 29U);
  for (const char* text : {"", "K", "-1", "1,5M", "nan", "64KK", "1e99", "99999999999T"})
    EXPECT_FALSE(ParseSize(text).ok()) << text;
  EXPECT_EQ(FormatBytes(1023.9 * 1024), "1.00 MiB");
}

TEST(Units, Times) {
  EXPECT_EQ(ParseDuration("500ms").value(), 500ms);
  EXPECT_EQ(ParseDuration("1m30s").value(), 90s);
  EXPECT_EQ(ParseDuration("2").value(), 2s);
  for (const char* text : {"", "soon", "-1s", "inf"})
    EXPECT_FALSE(ParseDuration(text).ok()) << text;
}

RC_GTEST_PROP(Text, PrintableTextHasNoControlsAndStaysAsItIs, (const std::string& bytes)) {
  const std::string text = Printable(bytes);
  RC_ASSERT(
      std::ranges::none_of(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }));
  RC_ASSERT(Printable(text) == text);
  RC_ASSERT(DisplayWidth(Shortened(text, 10)) <= 10U);
}

TEST(Demangle, CppAndRust) {
  EXPECT_EQ(symbols::Demangle("_ZN4shop4FillEi.cold"), "shop::Fill");
  EXPECT_EQ(symbols::Demangle("_ZN4shop5stock17h0123456789abcdefE"), "shop::stock");
  EXPECT_EQ(symbols::Demangle("_RNvCs1234_4shop5stock"), "shop::stock");
  EXPECT_EQ(symbols::Demangle("main"), "main");
}

}  // namespace
}  // namespace dowse
