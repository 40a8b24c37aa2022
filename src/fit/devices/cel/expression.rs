//! One selector, compiled, with its answers so far.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock};
use std::thread;

use cel::{Context, Env, ExecutionError, IdedExpr, Value, extensions};
use foldhash::HashMap;

use super::analysis::Analysis;
use super::budget::Budget;
use super::functions::{self, HAS_MIXED_TYPES};
use super::patterns::{self, Patterns};
use super::variable;
use crate::cancel;
use crate::model::api::limits;
use crate::model::k8s::Device;
use crate::model::{Map, Text};

/// These two are the API server's limits.
const LONGEST_TEXT: usize = 10 << 10;
const HIGHEST_COST: f64 = 1e6;
/// Unoptimised, the parser takes about 200 KiB of it for each of up to 96 levels of brackets.
const PARSER_STACK: usize = 64 << 20;
/// What it costs to compile a regular expression, and to keep it.
const STEPS_PER_PATTERN: f64 = 5000.0;

/// Why a selector has no answer for a device.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// It fails in the scheduler too.
    Error(Text),
    /// The scheduler may have an answer.
    Unsupported(Text),
}

#[derive(Debug)]
pub struct Expression {
    compiled: Result<Compiled, Failure>,
}

#[derive(Debug)]
struct Compiled {
    program: IdedExpr,
    /// The attributes and capacities that it reads. `None` if it may read any.
    names: Option<Vec<Text>>,
    /// The most that one run takes.
    steps: f64,
    runs: RefCell<Runs>,
}

#[derive(Debug, Default)]
struct Runs {
    /// By the driver, and by what the expression reads of the device. Most devices are alike in that.
    answers: HashMap<(Text, Device), Result<bool, Failure>>,
    patterns: Patterns,
}

impl Compiled {
    fn steps_taken(&self, runs: &Runs) -> f64 {
        self.steps * runs.answers.len() as f64 + STEPS_PER_PATTERN * runs.patterns.count() as f64
    }
}

static ENVIRONMENT: LazyLock<Result<Arc<Env>, Failure>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    let libraries = [
        extensions::bindings,
        extensions::strings,
        extensions::lists,
        extensions::sets,
        extensions::two_var_comprehensions,
        extensions::network,
        functions::quantities,
        functions::versions,
        patterns::library,
    ];
    libraries.into_iter().try_for_each(|library| library(&mut env)).map_err(unsupported)?;
    Ok(Arc::new(env))
});

fn unsupported(why: impl ToString) -> Failure {
    Failure::Unsupported(format!("{:.200}", why.to_string()).into())
}

impl Expression {
    pub fn new(text: &str, budget: &Budget) -> Self {
        Self { compiled: compile(text, budget) }
    }

    pub fn matches(&self, driver: &Text, device: &Device, budget: &Budget) -> Result<bool, Failure> {
        let compiled @ Compiled { program, names, .. } = self.compiled.as_ref().map_err(Clone::clone)?;
        let visible = Device {
            attributes: among(&device.attributes, names.as_deref()),
            capacity: among(&device.capacity, names.as_deref()),
            is_shareable: device.is_shareable,
            ..Device::default()
        };
        let key = (driver.clone(), visible);
        let mut runs = compiled.runs.borrow_mut();
        if let Some(answer) = runs.answers.get(&key) {
            return answer.clone();
        }
        let before = compiled.steps_taken(&runs);
        if !budget.allows_more_than(before) {
            return Err(unsupported("it takes too long to evaluate for so many different devices"));
        }
        let answer = runs.patterns.lend(|| run(program, driver, device));
        runs.answers.insert(key, answer.clone());
        budget.charge(before, compiled.steps_taken(&runs));
        answer
    }
}

fn among<V: Clone + std::hash::Hash>(all: &Map<V>, names: Option<&[Text]>) -> Map<V> {
    let Some(names) = names else { return all.clone() };
    let is_read = |key: &Text| names.iter().any(|name| key.ends_with(name.as_str()));
    all.iter().filter(|(key, _)| is_read(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn compile(text: &str, budget: &Budget) -> Result<Compiled, Failure> {
    cancel::check();
    if text.len() > LONGEST_TEXT {
        return Err(Failure::Error("it is longer than 10 KiB".into()));
    }
    if !budget.allows_parsing(text) {
        let most = limits::SELECTOR_BYTES >> 10;
        return Err(unsupported(format!(
            "all selectors together are over {most} KiB, and its namespace has had its share"
        )));
    }
    let env = ENVIRONMENT.clone()?;
    let program = thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, || parse(&env, text));
        parser.map_err(unsupported)?.join().map_err(|_| unsupported("the parser failed on it"))?
    })?;
    let analysis = Analysis::of(&program);
    if analysis.cost.is_nan() || analysis.cost > HIGHEST_COST {
        return Err(unsupported("it may cost too much to evaluate"));
    }
    let names = (!analysis.reads_all).then(|| analysis.names.iter().copied().map(Text::new).collect());
    let steps = analysis.steps;
    Ok(Compiled { program, names, steps, runs: RefCell::default() })
}

fn parse(env: &Env, text: &str) -> Result<IdedExpr, Failure> {
    env.parser().parse(text).map_err(|errors| {
        let first = errors.errors.first().map_or("", |error| &error.msg);
        unsupported(format!("it cannot be parsed: {first}"))
    })
}

fn run(program: &IdedExpr, driver: &Text, device: &Device) -> Result<bool, Failure> {
    cancel::check();
    let mut context = Context::with_env(ENVIRONMENT.clone()?);
    context.add_variable_as_val("device", variable::of(driver, device));
    HAS_MIXED_TYPES.set(false);
    match context.resolve(program) {
        _ if HAS_MIXED_TYPES.get() => Err(unsupported("it compares a version or a quantity with another type")),
        Ok(Value::Bool(matches)) => Ok(matches),
        Ok(_) => Err(Failure::Error("its result is neither true nor false".into())),
        Err(ExecutionError::NoSuchKey(name)) => Err(Failure::Error(format!("the device has no {name:.100}").into())),
        Err(error) => Err(unsupported(error)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn gpu(uuid: &str) -> Device {
        let attributes = json!({
            "productName": {"string": "NVIDIA A100"}, "uuid": {"string": uuid}, "cuda": {"version": "8.0.0"},
            "bus.example.com/lane": {"int": 2}, "rdma": {"bool": true},
        });
        serde_json::from_value(json!({"attributes": attributes, "capacity": {"memory": {"value": "40Gi"}}})).unwrap()
    }

    fn expression(text: &str) -> Expression {
        let text = text.replace("IS", "device.attributes['gpu']").replace("HAS", "device.capacity['gpu']");
        Expression::new(&text, &Budget::default())
    }

    fn judge(text: &str) -> Result<bool, Failure> {
        expression(text).matches(&"gpu".into(), &gpu("a"), &Budget::default())
    }

    #[test]
    fn knows_what_kubernetes_adds_to_cel() {
        for text in [
            "device.driver == 'gpu' && IS.rdma && !device.allowMultipleAllocations",
            "device.attributes['bus.example.com'].lane >= 1.5",
            "IS.productName.lowerAscii().matches('^.*a100.*$')",
            r"matches(IS.productName, r'^\w+\s\w\d{3}$') && !'é'.matches(r'\w')",
            "HAS.memory == quantity('40960Mi') && HAS.memory.compareTo(quantity('40G')) == 1",
            "HAS.memory.sub(quantity('39Gi')).add(1).asInteger() == 1073741825 && !isQuantity('1 Gi')",
            "sign(quantity('-1m')) == -1 && !quantity('1m').isInteger() && quantity('5m').asApproximateFloat() == 0.005",
            "IS.cuda.isGreaterThan(semver('8.0.0-rc.1')) && IS.cuda == semver('v08', true) && IS.cuda.major() == 8",
            "IS.cuda == semver('8.0.0+build') && !isSemver('8.0') && isSemver('8.0', true)",
            "cel.bind(it, IS, it.rdma && it.?absent.orValue('none') == 'none')",
            "device.attributes['other'].size() == 0 && !('other' in device.attributes) && !has(IS.absent)",
            "device.attributes.exists(domain, domain == 'gpu') && IS.exists(name, value, name == 'rdma')",
            "['H200', 'A100', 'B200'].exists(word, IS.productName.contains(word))",
            "IS.absent == 0 || true",
            &format!("{}true{}", "(".repeat(90), ")".repeat(90)),
            &format!("{}IS.uuid == 'a'", "IS.uuid == 'other' || ".repeat(200)),
        ] {
            assert_eq!(judge(text), Ok(true), "{text}");
        }
    }

    #[test]
    fn an_unknown_name_is_an_error_and_what_is_not_known_is_not_guessed() {
        assert_eq!(judge("IS.index == 0"), Err(Failure::Error("the device has no index".into())));
        let doubled =
            (0..9).fold("a.size() > 0".to_owned(), |rest, _| format!("cel.bind(a, a+a+a+a+a+a+a+a+a, {rest})"));
        for text in [
            "url('https://a').getHost() == 'a'",
            "IS.cuda != '8.0.0'",
            "IS.productName ==",
            "lists.range(1000000000).size() > 0",
            "lists.range(999).all(a, lists.range(999).all(b, lists.range(999).all(c, true)))",
            &format!("cel.bind(a, 'text', {doubled})"),
            &format!("{}true{}", "(".repeat(5000), ")".repeat(5000)),
            &format!("1{} > 0", "+1".repeat(5000)),
            &format!("device{}", ".a".repeat(5000)),
        ] {
            assert!(matches!(judge(text), Err(Failure::Unsupported(_))), "{text:.80}: {:?}", judge(text));
        }
    }

    #[test]
    fn a_selector_that_runs_out_of_steps_leaves_a_modest_one_its_own() {
        let budget = Budget::default();
        let answers = |text: &str, devices| -> Vec<_> {
            let expression = expression(text);
            (0..devices).map(|id: u32| expression.matches(&"gpu".into(), &gpu(&id.to_string()), &budget)).collect()
        };
        let with_a_new_pattern_each_time = answers("'x'.matches(IS.uuid)", 2500);
        assert_eq!(with_a_new_pattern_each_time[0], Ok(false));
        assert!(matches!(with_a_new_pattern_each_time[2499], Err(Failure::Unsupported(_))));
        assert_eq!(answers("IS.productName.matches('A100')", 2500), vec![Ok(true); 2500]);
    }

    #[test]
    fn an_answer_is_reused_only_for_a_device_that_reads_the_same() {
        for text in [
            "IS.uuid == 'a'",
            "IS['uu' + 'id'] == 'a'",
            "cel.bind(it, IS, it.?uuid.orValue('') == 'a')",
            "IS.exists(name, value, type(value) == string && value == 'a')",
            "(true ? IS : IS).uuid == 'a'",
            "[device][0].attributes.gpu.uuid == 'a'",
        ] {
            let expression = expression(text);
            let answers = ["a", "b"].map(|uuid| expression.matches(&"gpu".into(), &gpu(uuid), &Budget::default()));
            assert_eq!(answers, [Ok(true), Ok(false)], "{text}");
        }
    }
}
