// The functions by which a program tells LeakSanitizer what to ignore.
#pragma once

namespace dowse::agent {

// Until this is called the program finds none of them, as without dowse. It cannot be undone, since
// a thread may be between its test for a function and the call. A real sanitizer is left alone.
void OfferLeakSanitizerInterface();

}  // namespace dowse::agent
