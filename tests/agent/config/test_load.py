import pytest

from offnorm.agent.config.load import load_config
from offnorm.agent.errors import InputError

GOOD = """
data_dir = "data"
[sources.plc]
url = "opc.tcp://127.0.0.1:4840"
[units.reactor]
source = "plc"
period = "3m"
[units.reactor.tags]
pressure = "nsu=urn:plant;s=PT101"
"rate ü" = { node = "ns=2;i=1002", context = true, range = [0, 10] }
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "plant.toml").write_bytes(text.encode(encoding))
    return load_config(tmp_path / "plant.toml")


def test_paths_start_at_the_file_and_security_is_on(tmp_path):
    config = load(tmp_path, GOOD)
    assert config.data_dir == tmp_path / "data"
    assert config.sources["plc"].security != "none"
    assert config.units["reactor"].period == 180_000_000
    assert config.units["reactor"].settings == {"context": ("rate ü",)}


def test_a_file_saved_by_notepad_reads_the_same(tmp_path):
    assert load(tmp_path, GOOD.replace("\n", "\r\n"), "utf-8-sig") == load(tmp_path, GOOD)
    with pytest.raises(InputError, match="save it as UTF-8"):
        load(tmp_path, GOOD, "utf-16")


def test_too_many_tags_are_refused_with_the_limit(tmp_path):
    with pytest.raises(InputError, match="over the limit of 2,000"):
        load(tmp_path, GOOD + "".join(f'T{n} = "ns=2;i={n + 5000}"\n' for n in range(2000)))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("period =", "perod =", "units.reactor.perod: unknown key; did you mean 'period'?"),
        ("context =", "contxt =", "did you mean 'context'?"),
        ("[sources.", "[source.", "source: unknown key; did you mean 'sources'?"),
        ('period = "3m"', "", "units.reactor.period: required"),
        ('"3m"', "3", "units.reactor.period: '3' is not a duration"),
        ('"3m"', '"1ms"', '"10ms" or more'),
        ('source = "plc"', 'source = "pcl"', "units.reactor.source: no source named 'pcl'"),
        ('"nsu=urn:plant;s=PT101"', '"PT101"', "units.reactor.tags.pressure"),
        ('"nsu=urn:plant;s=PT101"', "1002", "expected a node id in quotes"),
        ("pressure =", "PT101.PV =", "a dot needs quotes"),
        ("pressure =", 'model = "a.model"\npressure =', "move it above the heading of the tags"),
        ("[0, 10]", "[10, 0]", "[low, high]"),
        ('period = "3m"', 'period = "3m"\nmonitors = ["pcs"]', "unknown monitor 'pcs'"),
        ('period = "3m"', 'period = "3m"\non_delay = 0', "on_delay is 0"),
        ("units.reactor", 'units."a/b"', "printable text without /"),
        ('"data"', '"data', "line 2"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(tmp_path, old, new, complaint):
    with pytest.raises(InputError) as error:
        load(tmp_path, GOOD.replace(old, new))
    assert complaint in str(error.value)
    assert "\n" not in str(error.value)
