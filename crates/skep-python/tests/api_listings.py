"""The public interface as text, for the files in `api/`. Prose is left out, so only a change of interface shows."""

import ast
import html
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import skepdb
from support import CHECKOUT

# Skep's own items, inlined from the built libraries. An empty module hides each re-exported crate, whose
# 10,000 pages would be made too.
RUST_FACADE = """
pub mod skep { #[doc(inline)] pub use ::skep::*; use ::skep::arrow as _; pub mod arrow {} }
pub mod skep_sql { #[doc(inline)] pub use ::skep_sql::*; use ::skep_sql::datafusion as _; pub mod datafusion {} }
"""


def rust(scratch: Path) -> Iterator[str]:
    """From rustdoc's HTML, since its JSON needs a nightly toolchain. Nothing is compiled."""
    built = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
    (scratch / "facade.rs").write_text(RUST_FACADE)
    command = ["rustdoc", "--edition=2024", f"--out-dir={scratch}", f"-Ldependency={built}/deps"]
    command += [f"--extern={crate}={built}/lib{crate}.rlib" for crate in ("skep", "skep_sql")]
    subprocess.run([*command, str(scratch / "facade.rs")], cwd=CHECKOUT, check=True)

    pages = {}
    for page in (scratch / "facade").glob("*/**/*.html"):
        name = [] if page.stem == "index" else [page.stem.split(".")[1]]
        pages["::".join([*page.parent.relative_to(scratch / "facade").parts, *name])] = page
    for path, page in sorted(pages.items()):
        yield f"\n{path}"
        if page.stem != "index":
            yield from (f"    {line}" for line in _rust_item(page.read_text()))


def _rust_item(page: str) -> Iterator[str]:
    def section(name: str) -> str:
        return page.partition(f'<h2 id="{name}"')[2].partition('<h2 id="')[0]

    def headers(markup: str, level: str) -> list[str]:
        return [
            _rust_text(it) for it in re.findall(f'<h{level} class="code-header">(.*?)</h{level}>', markup, re.DOTALL)
        ]

    yield _rust_text(re.findall(r'<pre class="rust item-decl">(.*?)</pre>', page, re.DOTALL)[0])
    yield from sorted(headers(section("implementations"), "4"))
    traits = section("trait-implementations")
    yield from sorted(it for it in headers(traits + section("foreign-impls"), "3") if "StructuralPartialEq" not in it)
    yield from sorted(it for it in headers(traits, "4") if it.startswith("type "))
    # The other automatic traits come and go with the toolchain.
    yield from (it for it in headers(section("synthetic-implementations"), "3") if re.search(r"\b(Send|Sync) for", it))


def _rust_text(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|// [^\n]*|ⓘ", "", markup)
    text = " ".join(html.unescape(re.sub("<[^>]*>", "", re.sub("</?div[^>]*>", " ", markup))).split())
    text = re.sub(r"(?<=\() |, (?=\))|,$", "", text)
    # Rustdoc tears `impl Trait<Item: Bound>` apart when it comes from a built library.
    return re.sub(r"(impl \w+)>(.*) where <\1 as \w+>::(.*)", r"\1<\3>\2", text)


def python(_: Path) -> Iterator[str]:
    """From the sources, so that it needs no Spark and reads the same under every Python."""
    package = Path(skepdb.__file__).parent
    for module, folder in [("skepdb", package), ("skepdb.spark", package / "spark")]:
        nodes = [node for file in sorted(folder.glob("*.py")) for node in ast.parse(file.read_text()).body]
        defined = {node.name: node for node in nodes if isinstance(node, ast.ClassDef | ast.FunctionDef)}
        (exported,) = (node.value for node in nodes if isinstance(node, ast.Assign) and _assigns(node, "__all__"))
        for name in sorted(ast.literal_eval(exported)):
            node = defined[name]
            if isinstance(node, ast.FunctionDef):
                yield f"\n{module}.{_signature(node)}"
                continue
            bases = [ast.unparse(base) for base in node.bases]
            yield f"\nclass {module}.{name}({', '.join(bases)})".removesuffix("()")
            parents = [defined[base] for base in bases if base in defined]
            methods = {it.name: it for cls in [*parents, node] for it in cls.body if isinstance(it, ast.FunctionDef)}
            for method in sorted(methods):
                if not method.startswith("_") or (method.endswith("__") and method not in ("__init__", "__repr__")):
                    yield f"    {_signature(methods[method])}"
    yield "\nOptions of the Spark source"
    yield from _found(r'\.(?:text|names|number|flag)\("(\w+)"\)', *(package / "spark").glob("*.py"))


def _assigns(node: ast.Assign, name: str) -> bool:
    return ast.unparse(node.targets[0]) == name


def _signature(function: ast.FunctionDef) -> str:
    assert ast.get_docstring(function) or function.name.startswith("__"), f"{function.name} has no docstring"
    assert function.returns, f"{function.name} has no return type"
    decorators = "".join(f"@{ast.unparse(it)} " for it in function.decorator_list)
    return f"{decorators}{function.name}({ast.unparse(function.args)}) -> {ast.unparse(function.returns)}"


def _found(pattern: str, *files: Path) -> list[str]:
    found = {match for file in files for match in re.findall(pattern, file.read_text())}
    assert found, f"nothing in {files} matches {pattern}"
    return [f"    {match}" for match in sorted(found)]


def program(_: Path) -> Iterator[str]:
    """From the short help of each command."""

    def help_of(*command: str) -> str:
        text = subprocess.check_output([sys.executable, "-m", "skepdb", *command, "-h"], text=True)
        return re.sub(r"\n {8,}(?=[^ -])", "  ", text)

    def describe(text: str, known: list[str]) -> list[str]:
        lines = re.findall(r"^Usage: (.*)", text, re.MULTILINE)
        for flag, prose in re.findall(r"^ +((?:-\w, )?--\S+(?: <\S+>)?|[<\[]\S+)  +(.*)", text, re.MULTILINE):
            values = re.findall(r"\[(?:default: \S+|possible values: .*?)\]", prose)
            lines.append("    " + " ".join([flag, *values]))
        return [line for line in lines if line not in known]

    top = help_of()
    common = describe(top, [])
    yield "\n" + "\n".join(common)
    for command in sorted(re.findall(r"^  (\w+)  ", top.partition("Commands:")[2].partition("\n\n")[0], re.MULTILINE)):
        if command != "help":
            yield "\n" + "\n".join(describe(help_of(command), common))


LOOKING = [
    "SHOW DATABASES",
    "SHOW TABLES",
    "SHOW TABLES DROPPED",
    "SHOW VIEWS",
    "SHOW PARTITIONS t",
    "SHOW COLUMNS IN t",
    "SHOW TBLPROPERTIES t",
    "SHOW CREATE TABLE t",
    "SHOW SNAPSHOT t",
    "SHOW TRANSACTIONS",
    "SHOW LOCKS",
    "SHOW COMPACTIONS",
    "DESCRIBE t",
    "DESCRIBE DATABASE default",
    "DESCRIBE HISTORY t",
    "VACUUM t DRY RUN",
    "FSCK REPAIR TABLE t DRY RUN",
    "SELECT * FROM table_changes('t', 0)",
    "SELECT * FROM information_schema.tables",
    "SELECT * FROM information_schema.columns",
    "SELECT ROW__ID FROM t",
    "SELECT * FROM every_type VERSION AS OF 0",
]
EVERY_TYPE = """
    BOOLEAN; TINYINT; SMALLINT; INT; BIGINT; FLOAT; DOUBLE; DECIMAL(10,2); STRING; CHAR(2); VARCHAR(2); BINARY; DATE;
    TIMESTAMP; TIMESTAMP WITH LOCAL TIME ZONE; ARRAY<INT>; MAP<STRING,INT>; STRUCT<a:INT>
"""


def sql(scratch: Path) -> Iterator[str]:
    """SQL cannot list its own grammar, so that comes from the sources, and its functions from their page."""
    crates = CHECKOUT / "crates"
    for file in sorted((crates / "skep-sql/src/parser").glob("*.rs")):
        calls = re.findall(r"\.(?:take\w*|expect|clause)\(([^()]*)\)", file.read_text())
        if phrases := sorted(set(re.findall(r'"([A-Z ]+)"', "".join(calls)))):
            yield f"\nWords of statements, in parser/{file.name}"
            yield from (f"    {phrase}" for phrase in phrases)

    yield "\nTable properties"
    yield from _found(
        # The keys in the arms that match on a property. `external` has an arm only to be refused.
        r'(?m)(?:^ +\(|\| \(?)"(?!external")([a-z_.]+)"(?=(?: \| "[a-z_.]+")?, .*\) (?:if .* )?(?:=>|\|))',
        crates / "skep-core/src/settings.rs",
        crates / "skep-catalog/src/create.rs",
    )
    yield "\nSettings"
    yield from _found(r'"((?:skep|hive)\.[a-z_.]+)"', crates / "skep-sql/src/session.rs")

    with skepdb.connect(scratch / "warehouse") as wh:
        wh.sql("CREATE TABLE t (id INT) PARTITIONED BY (day DATE)")
        columns = (f"`{it}` {it}" for it in map(str.strip, EVERY_TYPE.split(";")))
        wh.sql(f"CREATE TABLE every_type ({', '.join(columns)})")
        for statement in LOOKING:
            yield f"\n{statement}"
            yield from (f"    {field.name}: {field.type}" for field in wh.sql(statement).schema)

        yield "\nFunctions, besides DataFusion's others"
        table = (CHECKOUT / "docs/functions.md").read_text().partition("## Functions\n")[2].partition("\n## ")[0]
        rows = "".join(line for line in table.splitlines() if line.startswith("|"))
        yield from (f"    {name}" for name in sorted(set(re.findall(r"`([a-z]\w*)[`(]", rows))) if _exists(wh, name))


def _exists(wh: skepdb.Warehouse, function: str) -> bool:
    arguments = {"extract": "YEAR FROM now()"}.get(function, "1")
    try:
        wh.sql(f"EXPLAIN SELECT {function}({arguments})").close()
    except skepdb.Error as error:
        return "there is no function" not in str(error)
    return True
