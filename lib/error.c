#include "lib/error.h"

#include <stdarg.h>
#include <stdio.h>

static thread_local char message[CA_MESSAGE_BYTES];

void ca_set_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
}

const char *ca_last_error() {
    return message;
}
