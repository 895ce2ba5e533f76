// The command line, and what its flags mean.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trivet/trivet.hpp"

namespace trivet::cli {

/// The command was called wrongly, which has an exit status of its own.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// As typed. A flag that was not given is empty.
struct Arguments {
  std::vector<std::string> models;

  // For the compiler only.
  std::vector<std::string> shapes;
  std::vector<std::string> dtypes;
  std::vector<std::string> keep_inputs;
  std::vector<std::string> states;
  std::vector<std::string> model_options;
  std::optional<std::string> params;
  std::optional<std::string> target;
  std::optional<int> opt_level;
  std::optional<Precision> precision;
  std::optional<std::string> calibration;
  bool fast_math = false;

  std::vector<std::string> dims;
  Executor executor = Executor::Auto;
  std::optional<std::string> device;

  std::optional<std::string> emit;
  std::optional<std::string> input;
  bool sample_inputs = false;
  std::optional<uint64_t> seed;
  std::optional<std::string> output;
  std::optional<std::string> expect;
  std::optional<double> rtol;
  std::optional<double> atol;
  std::optional<std::string> csv;
  std::optional<std::string> json;
  std::optional<std::string> trace;
  std::optional<std::string> html;
  BenchmarkOptions timing;
};

/// A named dim, and the values that --dim lists for it.
struct Sweep {
  std::string name;
  std::vector<int64_t> values;
};

std::vector<Sweep> parse_sweeps(const Arguments& arguments);

/// For the commands that take one value per --dim.
SizeValues parse_dims(const Arguments& arguments);

/// Everything but `dims`, which the commands use in different ways.
CompileOptions parse_compile_options(const Arguments& arguments);

}  // namespace trivet::cli
