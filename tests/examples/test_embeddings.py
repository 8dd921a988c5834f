import numpy as np
import pytest

import kernelbay as kb

pytestmark = pytest.mark.peers

FILES = ("config.json", "tokenizer.json", "model.safetensors")


def test_the_embeddings_of_padded_sentences_match_those_of_transformers(example):
    import torch
    from transformers import AutoModel, AutoTokenizer

    sentences = [example.QUERY, "Déjà vu!", *example.SENTENCES[:3]]
    batch = AutoTokenizer.from_pretrained(example.MODEL)(sentences, padding=True, return_tensors="pt")
    with torch.inference_mode():
        states = AutoModel.from_pretrained(example.MODEL).double()(**batch).last_hidden_state
    expected = torch.nn.functional.normalize((states * batch["attention_mask"][..., None]).sum(1))
    assert not batch["attention_mask"].all()
    np.testing.assert_allclose(
        example.Model(example.MODEL, kb.device("cpu")).embed(sentences), expected, 0, 2e-6
    )


def test_the_script_ranks_the_sentence_about_code_first_with_a_model_in_a_folder(example, tmp_path, capsys):
    for name in FILES:
        (tmp_path / name).symlink_to(example.hf_hub_download(example.MODEL, name))
    example.main(["--model", str(tmp_path), "--device", "cpu"])
    _, *rows = capsys.readouterr().out.splitlines()
    assert len(rows) == len(example.SENTENCES)
    assert "Profile the code" in rows[0]


@pytest.mark.parametrize(("config", "message"), [(None, "config.json"), ("{}", "is not a BERT model")])
def test_a_folder_without_such_a_model_is_reported(config, message, example, tmp_path, capsys):
    if config:
        (tmp_path / "config.json").write_text(config)
    with pytest.raises(SystemExit):
        example.main(["--model", str(tmp_path), "--device", "cpu"])
    assert message in capsys.readouterr().err
