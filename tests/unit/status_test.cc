#include "base/status.h"

#include <gtest/gtest.h>

#include <new>
#include <stdexcept>
#include <system_error>

namespace dowse {
namespace {

template <typename Exception>
std::string MessageAfterThrowing(const Exception& failure) {
  return MessageOf(Attempt([&] { throw Exception(failure); }));
}

TEST(Attempt, SucceedsWithoutAnException) {
  EXPECT_TRUE(Attempt([] {}).ok());
}

TEST(Attempt, BlamesLimitsForAShortage) {
  EXPECT_EQ(MessageAfterThrowing(std::bad_alloc()),
            "dowse has run out of memory (std::bad_alloc); see ulimit -v");
  EXPECT_TRUE(MessageAfterThrowing(std::system_error(EAGAIN, std::generic_category()))
                  .starts_with("dowse has run out of memory or threads"));
}

TEST(Attempt, GivesAnyOtherCauseAsItIs) {
  EXPECT_EQ(MessageAfterThrowing(std::out_of_range("no such stack")),
            "dowse failed unexpectedly: no such stack");
  EXPECT_EQ(MessageAfterThrowing(std::system_error(EACCES, std::generic_category())),
            "dowse failed unexpectedly: Permission denied");
}

}  // namespace
}  // namespace dowse
