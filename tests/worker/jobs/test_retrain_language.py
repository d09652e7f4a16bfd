"""Which encoder a retrain gives to labels that are not in English."""

from itertools import product

import pytest

from dupwatch.models.base.runtime import EncoderUnavailable
from dupwatch.worker.jobs.retrain import language
from dupwatch.worker.versions import activation
from tests.support.tickets import in_collection, label, retrain

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

GERMAN = "Auto Fahrrad Haus Buch Bett Boot Pferd Klavier Fenster Messer Hemd Kleid Brot Schiff Zelt".split()
RUSSIAN = "машину велосипед дом книгу кровать лодку лошадь пианино окно нож рубашку платье хлеб корабль палатку"
CITIES = {
    "Berlin": "Берлине",
    "Paris": "Париже",
    "Rom": "Риме",
    "Wien": "Вене",
    "Prag": "Праге",
    "Moskau": "Москве",
    "London": "Лондоне",
    "Madrid": "Мадриде",
}


def in_german(thing, city, verb):
    return f"Wo kann ich in {city} ein {GERMAN[thing]} {('kaufen', 'verkaufen', 'finden')[verb]}?"


def in_russian(thing, city, verb):
    return f"Где можно {('купить', 'продать', 'найти')[verb]} {RUSSIAN.split()[thing]} в {CITIES[city]}?"


def labels_against(wording):
    """Each text is in one pair. Half of the pairs are about one thing, and the rest about two."""
    labels = []
    for number, (thing, city, verb) in enumerate(product(range(len(GERMAN)), CITIES, range(3))):
        same = number % 2 == 0
        other = thing if same else (thing + 4) % len(GERMAN)
        labels.append((in_german(thing, city, verb), wording(other, city, verb), same))
    return labels


def test_translations_get_the_multilingual_encoder_until_a_person_goes_back(driver):
    label(driver, labels_against(in_russian))
    result = retrain(driver, model="xgboost")
    assert (result["outcome"], result["encoder"]) == ("activated", "multilingual")
    in_collection(driver, activation.rollback, "someone")
    label(driver, [(f"{one} Danke", f"{other} Спасибо", same) for one, other, same in labels_against(in_russian)])
    assert retrain(driver, model="xgboost")["encoder"] == "accurate"


def test_texts_that_spelling_tells_apart_keep_the_quicker_encoder(driver):
    label(driver, labels_against(lambda *subject: in_german(*subject).replace("kann ich", "kann ich denn")))
    assert retrain(driver, model="xgboost")["encoder"] == "accurate"


def test_a_machine_that_cannot_get_the_encoder_trains_without_it(driver, monkeypatch, caplog):
    def offline(name, runtime):
        raise EncoderUnavailable("no network")

    monkeypatch.setattr(language, "pretrained", offline)
    label(driver, labels_against(in_russian))
    assert retrain(driver, model="xgboost")["encoder"] == "accurate"
    assert "was not tried: no network" in caplog.text
