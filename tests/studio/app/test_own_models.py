import shutil

from playwright.sync_api import expect

from studio import Studio

HOSTILE = "<img src=x onerror=oops()>"


def test_a_collection_is_trained_stopped_resumed_opened_and_passed_on(
    arrive, collection, server, tmp_path
):
    shutil.copytree(collection, tmp_path / "grains")
    (tmp_path / "grains/smooth").rename(tmp_path / "grains" / HOSTILE)
    me = arrive()
    me.go("Train")
    me.upload("Choose a folder", tmp_path / "grains")
    expect(me("#collection td:first-child")).to_have_text([HOSTILE, "Spiny one"])
    me.page.get_by_label("Minutes").fill("0.15")
    me.text("Start training").click()
    expect(me("#runs")).to_contain_text("Training the generator")
    me.text("Stop").click()
    expect(me.text("Resume")).to_be_visible()
    expect(me("#runs .sheet")).to_have_count(1)
    assert not list(server.workspace.glob("*/*/photographs"))
    me.page.reload()
    me.go("Train")
    me.text("Resume").click()
    me.text("Open this model").click()
    expect(me("#runs")).to_contain_text("Finished, and in use")
    me.go("Taxa")
    expect(me("#gallery .tile")).to_have_text([HOSTILE, "Spiny one"])
    me.go("Model")
    shutil.unpack_archive(model := me.download("The model"), tmp_path)
    card = Studio.load(tmp_path / "my-model").model.card

    other = arrive()
    other.text("Keep on the shelf").click()
    other.go("Model")
    expect(other("#models .entry")).to_have_count(1)
    other.upload("Choose a zip", model)
    expect(other("#report")).to_contain_text(card.id)
    other("#shelf .tile").click()
    expect(other("#explore h2")).to_contain_text("rebuilt anew")
    other.go("Model")
    other.text("Delete").click()
    expect(other("#report h2")).to_have_text("The bundled model")
    expect(other("#report .verdicts")).to_contain_text("of its grains look real")
