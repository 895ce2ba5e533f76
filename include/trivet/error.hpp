// The exceptions that Trivet throws. Memory that cannot be had is std::bad_alloc.
#pragma once

#include <stdexcept>

namespace trivet {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A damaged, invalid or unsupported model or artifact.
class ModelError : public Error {
 public:
  using Error::Error;
};

/// A wrong name, type, size, index or option.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The machine cannot run what was asked of it.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A bug in Trivet.
class InternalError : public Error {
 public:
  using Error::Error;
};

/// A file that cannot be opened, read or written.
class FileError : public Error {
 public:
  FileError(const std::string& message, int code) : Error(message), code_(code) {}

  /// The `errno` value: ENOENT for a missing file.
  int code() const { return code_; }

 private:
  int code_;
};

}  // namespace trivet
