#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

namespace {

// Ends the run by naming each skipped test and its reason.
void ListSkips(const testing::UnitTest& run) {
  for (int suite = 0; suite < run.total_test_suite_count(); ++suite) {
    const testing::TestSuite& tests = *run.GetTestSuite(suite);
    for (int index = 0; index < tests.total_test_count(); ++index) {
      const testing::TestInfo& test = *tests.GetTestInfo(index);
      for (int part = 0; part < test.result()->total_part_count(); ++part) {
        const testing::TestPartResult& result = test.result()->GetTestPartResult(part);
        if (result.skipped())
          std::printf("SKIPPED %s.%s: %s\n", tests.name(), test.name(), result.message());
      }
    }
  }
}

}  // namespace

int main(int count, char** words) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far.
  const char* forbids_skips = std::getenv("DOWSE_TEST_FORBID_SKIPS");
  testing::InitGoogleTest(&count, words);
  const int status = RUN_ALL_TESTS();
  const testing::UnitTest& run = *testing::UnitTest::GetInstance();
  ListSkips(run);
  if (run.skipped_test_count() == 0 || forbids_skips == nullptr || *forbids_skips == '\0')
    return status;
  std::puts("FAILED, because DOWSE_TEST_FORBID_SKIPS is set");
  return EXIT_FAILURE;
}
