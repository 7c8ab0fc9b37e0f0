// One data source of one trace: a recording, whose capture is kept in memory and sent on as dumps.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/mailbox.h"
#include "daemon/perfetto/producer.h"
#include "daemon/perfetto/shared_buffer.h"
#include "formats/perfetto/live_profile.h"

namespace dowse::daemon::perfetto {

// All of it runs on the producer's thread, which serves `mailbox`.
class Session : public std::enable_shared_from_this<Session> {
 public:
  struct Link {
    explicit Link(UniqueFd socket) : connection(std::move(socket)) {}

    Connection connection;
    SharedBuffer buffer{connection};
  };

  Session(std::shared_ptr<Link> link, ipc::Command::Source source, const Producer::Host& host,
          Mailbox& mailbox)
      : link_(std::move(link)), source_(std::move(source)), host_(host), mailbox_(mailbox) {}

  // Each is acknowledged once its data is committed, also if the config is refused. A stop
  // waits for names only as long as traced will wait for it.
  void Start(bool is_one_too_many);
  void Stop();

  // Lets go of `token` once the dumps so far, and perhaps a new one, are committed, or when
  // traced would not wait much longer.
  void Flush(bool takes_dump, std::shared_ptr<void> token);

  // Sends on the dumps that the recording has taken, and gives the answers that are due. Call it a
  // few times a second.
  void Follow();

  bool is_recording() const { return recording_ != nullptr; }
  bool is_over() const { return is_stopping_ && !is_recording(); }

 private:
  using Time = std::chrono::steady_clock::time_point;

  struct OwedFlush {
    Time due;
    bool takes_dump;
    std::shared_ptr<void> token;
  };

  std::chrono::milliseconds Patience() const;
  void ReadCapture();
  void AnswerFlushesDue();
  void SendLastDumps();
  Status StartRecording();
  void NoteStart(const Status& status, const std::vector<std::string>& warnings);
  void NoteEnd();
  void Remark(const std::string& text);
  void Send(uint32_t sequence, formats::perfetto::Packet& packet);
  void Commit();
  void Finish();

  // For any thread. Nothing happens if the session has gone.
  std::function<void(std::function<void(Session&)>)> Poster();

  std::shared_ptr<Link> link_;
  ipc::Command::Source source_;
  const Producer::Host& host_;
  Mailbox& mailbox_;
  std::shared_ptr<recording::AttachedRecording> recording_;
  UniqueFd capture_;
  std::optional<formats::perfetto::LiveProfile> profile_;
  std::map<uint32_t, SharedBuffer::Writer> writers_;  // By sequence.
  std::vector<std::string> remarks_;
  std::map<uint64_t, OwedFlush> flushes_;
  uint64_t flush_count_ = 0;
  Time stop_due_ = Time::max();
  bool is_stopping_ = false;
  bool has_finished_ = false;
};

}  // namespace dowse::daemon::perfetto
