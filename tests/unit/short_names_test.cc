#include "base/short_names.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/text.h"

namespace dowse {
namespace {

TEST(ShortNames, AreAsPeopleWriteThem) {
  EXPECT_EQ(PlainFunctionName("app::Cache<std::__cxx11::basic_string<char, std::char_traits<char>, "
                              "std::allocator<char> >, std::vector<int, std::allocator<int> > "
                              ">::Put[abi:cxx11]"),
            "app::Cache<std::string, std::vector<int>>::Put");
  EXPECT_EQ(PlainFunctionName("<shop::Cart as core::clone::Clone>::clone::h0123456789abcdef"),
            "shop::Cart::clone");
  EXPECT_EQ(PlainFunctionName("<alloc::vec::Vec<u8, alloc::alloc::Global>>::push"),
            "Vec<u8>::push");
  for (const char* name : {"<module>", "Table::operator<<", "Key::operator<=>", "[dowse]"})
    EXPECT_EQ(PlainFunctionName(name), name);
}

TEST(ShortNames, LoseTheirArgumentsFirstAndTheirMethodLast) {
  const char* name = "app::Cache<std::string, std::vector<std::string>>::operator->";
  EXPECT_EQ(FittedName(name, 55), "app::Cache<std::string, std::vector<…>>::operator->");
  EXPECT_EQ(FittedName(name, 30), "app::Cache<…>::operator->");
  EXPECT_EQ(FittedName(name, 18), "app::…::operator->");
}

RC_GTEST_PROP(ShortNames, AlwaysFit, ()) {
  const auto name = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("ab<>:, ()-")));
  const size_t width = *rc::gen::inRange(4, 40);
  RC_ASSERT(DisplayWidth(FittedName(PlainFunctionName(name), width)) <= width);
}

}  // namespace
}  // namespace dowse
