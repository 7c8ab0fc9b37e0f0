dowse_library(collector
  SOURCES address_space.cc admission.cc binaries.cc bookkeeper.cc books.cc capture_writer.cc clock.cc collector.cc
    feed.cc feed_replay.cc feed_unwinding.cc frame_namer.cc module_namer.cc listener.cc peak_watch.cc ring_reader.cc roster.cc rule_publisher.cc
    shared_view.cc unwinder_pool.cc waker.cc
    guardrail_watch.cc parts.cc scribe.cc settings.cc event_intake.cc feed_time.cc generated_code.cc module_finder.cc
    feed_memory.cc leak_scan.cc mapping_book.cc resident_watch.cc
    agent_frames.cc cost_control.cc drainer.cc renumbering.cc rings.cc
    sysprof_guest.cc sysprof_host.cc sysprof_ring.cc thread_table.cc wall_sampler.cc
  USES dowse_capture dowse_inspect dowse_process dowse_symbols dowse_sysprof dowse_unwind dowse_wire)
