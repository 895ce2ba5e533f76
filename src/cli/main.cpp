// The `trivet` command: its flags, and its exit status. No other file includes CLI11, which is slow
// to compile.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <new>

#include "cli/commands.h"
#include "support/error.h"

namespace trivet::cli {
namespace {

constexpr int failure = 1;
constexpr int wrong_call = 2;

/// Without the description, which would crowd the help.
CLI::Validator from_to(int least, int most) { return CLI::Range(least, most).description(""); }

// Python's `trivet` has the tokenizers, and takes these commands before they get here.
void generate_command(const Arguments& /*arguments*/) {
  fail<UsageError>(
      "generate needs Python: install trivet[text], and run python -m trivet generate");
}

void serve_command(const Arguments& /*arguments*/) {
  fail<UsageError>("serve needs Python: install trivet[serve], and run python -m trivet serve");
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "trivet " + version());
    app_.require_subcommand(0, 1);
    add_compile();
    add_run();
    add_bench();
    add_profile();
    add_verify();
    add_model_flags(add("inspect", "Describe a model", inspect_command), "NAME=N");
    add("generate", "Generate text with a decoder", generate_command)
        .allow_extras()
        ->set_help_flag();
    add("serve", "Serve a model over HTTP", serve_command).allow_extras()->set_help_flag();
    add("zoo", "List the built-in models", zoo_command);
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {  // --help or --version
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      fail<UsageError>("{} (see --help)", error.what());
    }
    if (command_ == nullptr) {
      std::fputs(app_.help().c_str(), stderr);
      return wrong_call;
    }
    if (threads_) set_num_threads(*threads_);
    command_(arguments_);
    return 0;
  }

 private:
  using Command = void (*)(const Arguments&);

  CLI::App& add(const char* name, const char* summary, Command command) {
    return *app_.add_subcommand(name, summary)->callback([this, command] { command_ = command; });
  }

  /// Each use of such a flag takes one value, so that it cannot swallow MODEL.
  static void add_repeatable(CLI::App& app, const char* flag, const char* form,
                             std::vector<std::string>& values, const char* help) {
    app.add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
  }

  static CLI::Option* add_text(CLI::App& app, const char* flag, const char* form,
                               std::optional<std::string>& value, const char* help) {
    const auto set = [&value](const std::string& text) { value = text; };
    return app.add_option_function<std::string>(flag, set, help)->type_name(form);
  }

  void add_model_flags(CLI::App& app, const char* dim_form, bool several = false) {
    const char* kinds =
        "An artifact, an ONNX or GGUF file, a Hugging Face folder, text IR, zoo:NAME or hf:NAME";
    if (several) {
      app.add_option("MODEL", arguments_.models, kinds)->type_name("")->required();
    } else {
      const auto set = [this](const std::string& model) { arguments_.models = {model}; };
      app.add_option_function<std::string>("MODEL", set, kinds)->type_name("")->required();
    }
    add_repeatable(app, "--shape", "NAME=SHAPE", arguments_.shapes,
                   "Fix or free an input's sizes: data=1x3x224x224, ids=batch,128");
    add_repeatable(app, "--dim", dim_form, arguments_.dims, "Give a named size a value");
    add_repeatable(app, "--dtype", "NAME=TYPE", arguments_.dtypes,
                   "An input's type, for sources that store none");
    add_repeatable(app, "--keep-input", "NAME", arguments_.keep_inputs,
                   "Keep a weight as an input, to be fed at run time");
    add_repeatable(app, "--state", "INPUT=OUTPUT", arguments_.states,
                   "Feed an input from an output of the run before: 'past.*=present.*'");
    add_repeatable(app, "--option", "KEY=VALUE", arguments_.model_options,
                   "For a zoo network, a Hugging Face folder or a GGUF file: head=none, layout=TN");
    add_text(app, "--params", "FILE", arguments_.params,
             "An .npz or MXNet's .params: replace weights, or bind inputs to values");
    add_text(app, "--target", "TARGET", arguments_.target,
             "cpu (this machine; the default), cpu:sse, cpu:avx2, cpu:avx512, cpu:neon, "
             "for integers cpu:avx512vnni, cpu:zen4, cpu:avxvnni or cpu:dotprod, "
             "or cpu:<LLVM name>; cuda (the GPU at hand) or cuda:sm_90 and the like. "
             "Several, with commas, give one artifact for all");
    add_text(app, "--device", "DEVICE", arguments_.device,
             "The GPU for a CUDA target; cuda:0 by default");
    app.add_option("-O", arguments_.opt_level, "How much to optimise; 3 by default")
        ->check(from_to(0, 3));
    add_precision_flag(app);
    add_text(app, "--calibration", "FILE", arguments_.calibration,
             "For int8, an .npz of real inputs, from which convolutions get their ranges");
    app.add_flag("--fast-math", arguments_.fast_math,
                 "Allow errors up to 1e-4 in exp, erf and tanh");
    app.add_option("--threads", threads_, "How many threads to use")->check(from_to(1, 1024));
  }

  void add_input_flag(CLI::App& app) {
    add_text(app, "-i,--input", "FILE.npz", arguments_.input,
             "The inputs, by name; seeded random ones by default");
  }

  void add_precision_flag(CLI::App& app) {
    static const std::map<std::string, Precision> precisions{{"fp32", Precision::FP32},
                                                             {"fp16", Precision::FP16},
                                                             {"bf16", Precision::BF16},
                                                             {"int8", Precision::INT8},
                                                             {"int4", Precision::INT4}};
    const auto set = [this](const std::string& name) {
      arguments_.precision = precisions.at(name);
    };
    app.add_option_function<std::string>(
           "--precision", set,
           "How large weights are stored, and with int8 or int4 that layers multiply in integers; "
           "as the model has them by default")
        ->type_name("NAME")
        ->check(CLI::IsMember({"fp32", "fp16", "bf16", "int8", "int4"}));
  }

  void add_executor_flag(CLI::App& app) {
    static const std::map<std::string, Executor> executors{
        {"auto", Executor::Auto}, {"graph", Executor::Graph}, {"vm", Executor::VM}};
    const auto set = [this](const std::string& name) { arguments_.executor = executors.at(name); };
    app.add_option_function<std::string>("--executor", set, "What runs the program")
        ->type_name("NAME")
        ->check(CLI::IsMember({"auto", "graph", "vm"}));
  }

  void add_compile() {
    CLI::App& app = add("compile", "Compile a model to an artifact", compile_command);
    add_text(app, "-o,--output", "OUT.trivet", arguments_.output, "Write the artifact");
    add_text(app, "--emit", "STAGE", arguments_.emit, "Print a stage of the compiler")
        ->check(CLI::IsMember({"graph", "fused", "loops", "llvm", "cuda", "asm", "program"}));
    add_model_flags(app, "NAME=N");
  }

  void add_run() {
    CLI::App& app = add("run", "Run a model once", run_command);
    add_input_flag(app);
    add_text(app, "-o,--output", "FILE.npz", arguments_.output,
             "Write the outputs, instead of a summary");
    app.add_flag("--sample-inputs", arguments_.sample_inputs,
                 "Let -o write the outputs for seeded random inputs")
        ->excludes("--input");
    app.add_option("--seed", arguments_.seed, "Make a model's random operators repeatable")
        ->type_name("N");
    add_model_flags(app, "NAME=N");
    add_executor_flag(app);
  }

  void add_bench() {
    CLI::App& app = add("bench", "Time models, over a grid of sizes", bench_command);
    add_text(app, "--csv", "FILE", arguments_.csv, "Write the results as CSV");
    add_text(app, "--json", "FILE", arguments_.json, "Write the results as JSON");
    app.add_option("--repeat", arguments_.timing.repeat, "Timings per case; the median is shown")
        ->capture_default_str()
        ->check(from_to(1, 1'000'000));
    app.add_option("--min-repeat-ms", arguments_.timing.min_repeat_ms, "A timing's least length")
        ->capture_default_str()
        ->check(from_to(0, 1'000'000));
    add_model_flags(app, "NAME=N[,N...]", true);
    add_executor_flag(app);
  }

  void add_profile() {
    CLI::App& app = add("profile", "Time each kernel of a model", profile_command);
    add_input_flag(app);
    add_text(app, "--trace", "FILE", arguments_.trace, "Write a run as a Chrome trace");
    add_text(app, "--html", "FILE", arguments_.html,
             "Write a page with a roofline plot and a sortable table");
    add_model_flags(app, "NAME=N");
    add_executor_flag(app);
  }

  void add_verify() {
    CLI::App& app = add("verify", "Check a model's outputs, or an artifact", verify_command);
    add_input_flag(app);
    add_text(app, "--expect", "FILE.npz", arguments_.expect,
             "Outputs or inner values, by name; the interpreter's outputs by default");
    const CLI::Validator not_negative = CLI::Validator(CLI::NonNegativeNumber).description("");
    app.add_option("--rtol", arguments_.rtol, "The error allowed, relative to a value; 1e-3")
        ->check(not_negative);
    app.add_option("--atol", arguments_.atol, "The error allowed besides; 1e-4")
        ->check(not_negative);
    add_model_flags(app, "NAME=N");
    add_executor_flag(app);
  }

  CLI::App app_{"Trivet compiles trained neural networks to native code, and runs them.", "trivet"};
  Arguments arguments_;
  std::optional<int> threads_;
  Command command_ = nullptr;
};

int report(const char* message, int status) {
  std::fflush(stdout);
  std::fprintf(stderr, "trivet: error: %s\n", message);
  return status;
}

int exit_status(int argc, char** argv) {
  try {
    const int status = CommandLine().run(argc, argv);
    const bool written = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
    return written ? status : report("cannot write to standard output", failure);
  } catch (const UsageError& error) {
    return report(error.what(), wrong_call);
  } catch (const std::bad_alloc&) {
    return report("out of memory", failure);
  } catch (const std::exception& error) {
    return report(error.what(), failure);
  }
}

}  // namespace
}  // namespace trivet::cli

int main(int argc, char** argv) { return trivet::cli::exit_status(argc, argv); }
