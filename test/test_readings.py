"""Tape and caliper readings."""

import pytest
from labelling import save

from gourd_perception import GourdError
from gourd_perception.datasets.readings import read_readings


@pytest.mark.parametrize(
    "content",
    [
        "fruit,length_mm,diameter_mm\n7,241.5,43\n",
        "\ufeffMärz;;\r\n;;\r\nFruit;Length (cm);Diameter [mm];Note\r\n7;24,15;43,0;ok\r\n;;;\r\n8;;;lost",
        'Diameter mm,Fruit no.,"Length, m"\n43,#7,"0,2415"\n',
        "sep=;\nFRUIT\tLENGTH_MM\tDIAMETER_MM\n 7.0 \t241.5\t43",
    ],
)
def test_readings_are_read_as_spreadsheets_save_them(content, tmp_path):
    (path := tmp_path / "readings.csv").write_bytes(content.encode())
    assert read_readings(path) == {7: pytest.approx((0.2415, 0.043))}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("fruit,length,diameter\n7,241,43", "names no unit"),
        ("fruit,length_mm,diameter_mm\n7,24.1,43", ":2: 24.1 x 43 is no fruit's size"),
        ("fruit,length_mm,diameter_mm\n7,241,5,43", "quote decimal commas"),
        ("fruit,length_mm,diameter_mm\n7,241,43\n7,200,40", ":3: fruit 7 is listed twice"),
        ("id,size\n7,241", "expected the columns"),
    ],
)
def test_bad_readings_name_their_cause(content, message, tmp_path):
    (path := tmp_path / "readings.csv").write_text(content)
    with pytest.raises(GourdError, match=message):
        read_readings(path)


@pytest.mark.parametrize(
    "content",
    [
        "fruit,length,diameter\n7,241.5 mm,4.3CM\n8,n/a,-",
        "fruit;length_mm;diameter_mm\n7;24,15\N{NO-BREAK SPACE}cm;\uff14\uff13",
        "fruit,length,diameter\n-,(cm),(mm)\n7,24.15,43",
    ],
)
def test_a_readings_unit_may_stand_in_its_cell_or_under_its_title(tmp_path, content):
    save(tmp_path / "readings.csv", content)
    assert read_readings(tmp_path / "readings.csv") == {7: pytest.approx((0.2415, 0.043))}
