dowse_library(attach
  SOURCES address_map.cc bystanders.cc courier.cc helper.cc injection.cc payload.cc safe_point.cc search.cc target.cc tracee_x86_64.cc waking.cc
  USES dowse_process dowse_unwind dowse_wire)
