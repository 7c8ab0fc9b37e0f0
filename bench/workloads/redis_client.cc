// redis_client RATE MILLISECONDS SOCKET...
//
// Sends SET, GET and HSET to each server in turn, 10 ms at a time, so that all meet the same noise.
// A rate of 0 sends pipelines of 16 as fast as they are answered. For each server it prints the
// requests a second, and the 99th percentile of the seconds from when one was due to its answer.
// That is the median over groups of 1,000 requests.
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

void Require(bool holds) {
  if (holds) return;
  perror("redis_client");
  std::_Exit(1);
}

class Client {
 public:
  explicit Client(const std::string& path) : socket_(socket(AF_UNIX, SOCK_STREAM, 0)) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    Require(connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
  }

  void TakeTurn(long rate) {
    const auto start = Clock::now();
    for (auto due = start; due < start + 10ms;) {
      while (Clock::now() < due) {
      }
      Ask(rate == 0 ? 16 : 1);
      const auto now = Clock::now();
      latencies_.push_back(Seconds(now - due).count());
      due = rate == 0 ? now : due + 1'000'000'000ns / rate;
    }
    elapsed_ += Clock::now() - start;
  }

  void Print() {
    // One stall of the host would decide a percentile of the whole run.
    constexpr ptrdiff_t kGroup = 1000;
    std::vector<double> tails;
    for (auto first = latencies_.begin(); latencies_.end() - first >= kGroup; first += kGroup) {
      std::sort(first, first + kGroup);
      tails.push_back(first[kGroup * 99 / 100]);
    }
    std::ranges::sort(tails);
    printf("%f %.9f\n", static_cast<double>(requests_) / elapsed_.count(),
           tails.empty() ? 0 : tails[tails.size() / 2]);
  }

 private:
  void Ask(int count) {
    const std::string value = "$64\r\n" + std::string(64, 'v') + "\r\n";
    std::string text;
    for (int i = 0; i < count; ++i, ++requests_) {
      const std::string key =
          "$10\r\nkey:" + std::to_string(100'000 + random_() % 100'000) + "\r\n";
      if (requests_ % 3 == 0) text.append("*3\r\n$3\r\nSET\r\n").append(key).append(value);
      if (requests_ % 3 == 1) text.append("*2\r\n$3\r\nGET\r\n").append(key);
      if (requests_ % 3 == 2)
        text.append("*4\r\n$4\r\nHSET\r\n$1\r\nh\r\n").append(key).append(value);
    }
    Require(send(socket_, text.data(), text.size(), 0) == std::ssize(text));
    for (text.clear(); count != 0;) {
      std::array<char, 4096> buffer;
      const ssize_t bytes = recv(socket_, buffer.data(), buffer.size(), 0);
      Require(bytes > 0);
      text.append(buffer.data(), bytes);
      // A value takes a second line.
      for (size_t end = 0; (end = text.find('\n')) != std::string::npos; text.erase(0, end + 1)) {
        Require(text[0] != '-');
        if (!text.starts_with("$64")) --count;
      }
    }
  }

  int socket_;
  std::minstd_rand random_{std::random_device()()};
  long requests_ = 0;
  Seconds elapsed_{};
  std::vector<double> latencies_;
};

}  // namespace

int main(int count, char** words) {
  const long rate = std::stol(words[1]);
  const auto end = Clock::now() + std::chrono::milliseconds(std::stol(words[2]));
  std::vector<Client> clients(words + 3, words + count);
  while (Clock::now() < end) {
    for (Client& client : clients) client.TakeTurn(rate);
  }
  for (Client& client : clients) client.Print();
}
