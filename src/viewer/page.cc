#include "viewer/page.h"

#include <absl/strings/escaping.h>
#include <fmt/core.h>

// The assembler takes a file as it is, which C++ cannot yet do.
#define DOWSE_EMBED(symbol, file)                                           \
  asm(".pushsection .rodata\n" #symbol ": .incbin \"" DOWSE_ASSETS "/" file \
      "\"\n.byte 0\n"                                                       \
      ".popsection");                                                       \
  extern "C"                                                                \
      [[gnu::visibility("hidden")]] const char symbol[]  // NOLINT(bugprone-macro-parentheses)

DOWSE_EMBED(dowse_script, "main.js");
DOWSE_EMBED(dowse_style, "style.css");

namespace dowse::viewer {

std::string MakePage(std::string_view bundle, std::string_view baseline) {
  // A capture's text is only ever here as base64, and the policy forbids turning text into markup.
  const auto data = [](const char* id, std::string_view bytes) {
    return bytes.empty() ? ""
                         : fmt::format("<script type=\"application/gzip\" id=\"{}\">{}</script>\n",
                                       id, absl::Base64Escape({bytes.data(), bytes.size()}));
  };
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; connect-src {}; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'; require-trusted-types-for 'script'">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>dowse</title>
<style>{}</style>
<body>
<main><p class="notice">Reading the capture…</p><noscript>This page needs JavaScript.</noscript></main>
{}{}<script>{}</script>
</html>
)",
                     bundle.empty() ? "'self'" : "'none'", dowse_style, data("bundle", bundle),
                     data("baseline", baseline), dowse_script);
}

}  // namespace dowse::viewer
