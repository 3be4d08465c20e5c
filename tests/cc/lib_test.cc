// What Python cannot reach: tasks in any order, control groups, and ids beyond any real table.
// Linking this program also shows that `lib` needs no TensorFlow.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "cc/base/available_memory.h"
#include "cc/base/parallel.h"
#include "cc/lib/cross/modulus.h"
#include "cc/lib/embedding/gradient.h"
#include "tests/cc/testing.h"

namespace tf_ops {
namespace {

void ModulusEqualsTheOperator() {
  for (int i = 0; i < 100'000; ++i) {
    const uint64_t divisor = std::max<uint64_t>(1, random_bits() >> (1 + i % 63));
    const uint64_t multiple = UINT64_MAX / divisor * divisor;
    for (uint64_t x : {uint64_t{0}, random_bits(), divisor, multiple - 1, multiple, UINT64_MAX}) {
      EXPECT(cross::Modulus(divisor)(x) == x % divisor);
    }
  }
}

void EveryRowIsVisitedOnce() {
  Buffer<int64_t> splits(1001);
  for (int row = 0; row < 1000; ++row) splits[row + 1] = row == 500 ? 1'000'000 : row % 3;
  LengthsToSplits(splits);
  for (int threads : {1, 3, 64}) {
    std::vector<int> visits(1000);
    ParallelForRows(TestWorkers(threads), Rows::Trusted(splits), 100,
                    [&](int64_t begin, int64_t end) {
                      while (begin < end) ++visits[begin++];
                    });
    EXPECT(visits == std::vector<int>(1000, 1));
  }
}

void AnExceptionInAnyTaskReachesTheCaller() {
  for (int64_t failing = 0; failing < 8; ++failing) {
    std::string caught;
    try {
      ThreadWorkers(4).Run(8, [&](int64_t task) {
        if (task == failing) throw std::runtime_error("from a task");
      });
    } catch (const std::runtime_error& error) {
      caught = error.what();
    }
    EXPECT(caught == "from a task");
  }
}

// Each task waits for the other, so that two threads take part. Either may end last.
void ThePoolReturnsWhatItsHelpersWrote() {
  for (int round = 0; round < 20; ++round) {
    const ThreadWorkers workers(2);
    std::atomic<int> started = 0;
    int written[2] = {};
    workers.Run(2, [&](int64_t task) {
      started.fetch_add(1, std::memory_order_relaxed);
      while (started.load(std::memory_order_relaxed) < 2) std::this_thread::yield();
      if (task == round % 2) std::this_thread::sleep_for(std::chrono::microseconds(10 * round));
      written[task] = 1;
    });
    EXPECT(written[0] + written[1] == 2);
  }
}

#ifdef TF_OPS_TEST_ON_THREADS
// The exit status of a process in which two tasks each write an element.
int StatusAfterWriting(int stride) {
  std::fflush(stdout);
  if (fork() == 0) {
    close(STDERR_FILENO);
    volatile int64_t written[2];
    TestWorkers(2).Run(2, [&](int64_t task) { written[task * stride] = task; });
    std::exit(0);
  }
  int status = 0;
  wait(&status);
  return status;
}

void TheSanitizerSeesARaceOfShortTasks() {
  EXPECT(StatusAfterWriting(/*stride=*/1) == 0);
  EXPECT(StatusAfterWriting(/*stride=*/0) != 0);
}
#endif

void TheTightestControlGroupBoundsMemory() {
  std::string root = std::filesystem::temp_directory_path() / "tf_ops_XXXXXX";
  EXPECT(mkdtemp(root.data()) != nullptr);
  const auto write = [&](const std::string& file, const char* text) {
    std::filesystem::create_directories(std::filesystem::path(root + file).parent_path());
    std::ofstream(root + file) << text;
  };
  const double machine = AvailableBytes(root);
  write("/proc/self/cgroup", "4:memory:/hidden/job\n0::/pod/job\n");
  write("/sys/fs/cgroup/pod/job/memory.max", "max\n");
  EXPECT(machine > 1e8 && AvailableBytes(root) == machine);
  write("/sys/fs/cgroup/pod/memory.max", "5000\n");
  EXPECT(AvailableBytes(root) == 5000);
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n");
  EXPECT(AvailableBytes(root) == 4000);
  std::filesystem::remove_all(root);
}

void HotRowsHaveTheSameBitsOnAnyNumberOfThreads() {
  using namespace embedding;
  constexpr int64_t kDim = 3;
  const int64_t uses[] = {5, kPieceUses - 1, kPieceUses, 1, kPieceUses + 1, 40 * kPieceUses + 7};
  std::vector<int64_t> ids;
  for (const int64_t& count : uses) ids.insert(ids.end(), count, &count - uses);
  std::shuffle(ids.begin(), ids.end(), random_bits);
  std::vector<float> values(ids.size() * kDim), first;
  std::vector<double> exact(std::size(uses) * kDim);
  for (size_t k = 0; k < values.size(); ++k) {
    exact[ids[k / kDim] * kDim + k % kDim] += values[k] = 1 + random_bits() % 1000 / 999.0f;
  }
  PooledGradient slices{Bags(), values.data(), FloatType::kFloat32, kDim};
  EXPECT(BagsOfOne("ids", Integers(ids.data(), ids.size()), &slices.bags).ok());
  for (int threads : {1, 2, 7, 32}) {
    const TestWorkers workers(threads, /*worth_sharing_ns=*/100);
    TableGradient gradient;
    EXPECT(CollectGradient({slices}, std::size(uses), kDim, &gradient, workers).ok());
    std::vector<float> sums(exact.size());
    WriteRows(gradient, FloatType::kFloat32, sums.data(), workers);
    if (first.empty()) first = sums;
    EXPECT(sums == first);
    for (size_t k = 0; k < sums.size(); ++k) EXPECT(std::abs(sums[k] / exact[k] - 1) < 5e-6);
  }
}

void TransposeSortsIdsOfAnyWidth() {
  for (int bits : {1, 11, 12, 32, 33, 62}) {
    std::vector<int64_t> ids(200'000);
    for (int64_t& id : ids) id = static_cast<int64_t>(random_bits() >> (64 - bits)) - 1;
    embedding::Bags bags;
    bags.ids = Integers(ids.data(), ids.size());
    bags.padding_id = -1;
    bags.combiner = embedding::Combiner::kMax;  // This keeps the positions.
    EXPECT(Rows::Dense("ids", {50'000}, 4, &bags.rows).ok());
    embedding::Transpose transpose;
    EXPECT(TransposeBags({bags}, (int64_t{1} << bits) - 1, &transpose, TestWorkers(7)).ok());

    std::vector<std::pair<int64_t, int64_t>> expected, uses;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] != -1) expected.emplace_back(ids[i], i);
    }
    std::sort(expected.begin(), expected.end());
    for (int64_t row = 0; row < transpose.ids.size(); ++row) {
      EXPECT(row == 0 || transpose.ids[row - 1] < transpose.ids[row]);
      for (int64_t use = transpose.splits[row]; use < transpose.splits[row + 1]; ++use) {
        uses.emplace_back(transpose.ids[row], transpose.positions[use]);
        EXPECT(transpose.bags[use] == transpose.positions[use] / 4);
      }
    }
    EXPECT(uses == expected);
  }
}

}  // namespace
}  // namespace tf_ops

int main() {
  using namespace tf_ops;
  return RunTests({ModulusEqualsTheOperator, EveryRowIsVisitedOnce,
                   AnExceptionInAnyTaskReachesTheCaller, ThePoolReturnsWhatItsHelpersWrote,
#ifdef TF_OPS_TEST_ON_THREADS
                   TheSanitizerSeesARaceOfShortTasks,
#endif
                   TheTightestControlGroupBoundsMemory, TransposeSortsIdsOfAnyWidth,
                   HotRowsHaveTheSameBitsOnAnyNumberOfThreads});
}
