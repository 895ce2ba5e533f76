#include "support/error.h"

namespace trivet {

void bug(std::string_view what, std::source_location where) {
  const std::string_view path = where.file_name();
  fail<InternalError>("{} ({}:{}). This is a bug in Trivet: please report it.", what,
                      path.substr(path.rfind('/') + 1), where.line());
}

}  // namespace trivet
