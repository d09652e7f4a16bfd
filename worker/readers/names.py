"""The usual names of columns, each as `plain` spells it."""

import re
import unicodedata


def plain(name: str) -> str:
    """`Issue ID`, `issue_id` and `issueId` are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def words_of(name: str) -> list[str]:
    """`agentReply2` has the words `agent`, `reply` and `2`."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _names(words: str) -> frozenset[str]:
    return frozenset(map(plain, words.split()))


# Where a role has several sets, the first that is present decides.
IDS = (
    _names("id"),
    _names("key issuekey"),
    _names("itemid issueid ticketid questionid qid postid bugid caseid docid documentid recordid"),
    _names("uuid guid number ticketnumber issuenumber casenumber"),
)
CREATED = (
    _names("createdat created createdon createddate createdtime datecreated creationdate creationtime"),
    _names("opened openedat postedat askedat submittedat"),
)
TITLES = _names("title summary subject headline shortdescription questiontitle")
TEXTS = _names("text question questiontext itemtext stem query sentence prompt")
BODIES = _names("body description details content message questionbody")

# Plurals, and other languages as trackers export them. These count where the names above are missing.
OTHER_IDS = (
    _names(
        "clédeticket cléduticket clédelademande clavedeincidencia clavedelaincidencia vorgangsschlüssel"
        " chavedaitem chavedoitem chavedoproblema chavedapendência chiaveticket chiavedelticket issuesleutel"
        " kluczzgłoszenia ключзадачи ключпроблемы ключзапроса 課題キー 问题关键字 事务密钥 이슈키 workitemkey"
    ),
    _names(
        "iddeticket idduticket iddeincidencia iddelaincidencia vorgangsid iddaitem iddoitem iddoproblema idticket"
        " identifiant identificador идентификаторзадачи 課題id 问题id 이슈id workitemid"
    ),
)
OTHER_CREATED = _names(
    "création créé crééle datedecréation creada creado fechadecreación erstellt erstelltam erstellungsdatum criado"
    " criadoem datadecriação creato creati aangemaakt utworzono создано датасоздания 作成日 创建日期 创建时间 생성일"
)
SUBJECTS = _names(
    "subject subjects sujet objet asunto betreff assunto oggetto onderwerp temat тема ämne konu 件名 主题"
)
OTHER_TITLES = SUBJECTS | _names(
    "titles summaries headlines issuetitle tickettitle bugtitle posttitle casetitle issuesummary ticketsummary"
    " bugsummary ticketsubject casesubject emailsubject shortdesc titre résumé título titulo resumen titel"
    " zusammenfassung resumo titolo riepilogo sommario samenvatting tytuł podsumowanie заголовок резюме"
    " sammanfattning başlık özet タイトル 要約 标题 概要 摘要 제목 요약"
)
OTHER_QUESTIONS = _names(
    "questions stems queries prompts questionstem itemstem énoncé pregunta preguntas enunciado frage fragen"
    " fragetext pergunta perguntas questão domanda domande vraag vragen pytanie вопрос fråga soru"
    " 質問 問題文 问题 题目 题干 질문 문제"
)
OTHER_TEXTS = OTHER_QUESTIONS | _names("texts sentences texte texto testo tekst текст")
OTHER_BODIES = _names(
    "descriptions bodies issuedescription ticketdescription bugdescription issuebody ticketbody contenu descripción"
    " descripcion mensaje contenido beschreibung nachricht inhalt descrição descricao mensagem descrizione"
    " messaggio beschrijving omschrijving opis описание beskrivning açıklama 説明 本文 描述 内容 설명 내용 본문"
)
QUESTIONS = (TEXTS - {"text", "sentence"}) | OTHER_QUESTIONS

# Exam items.
PLAIN_OPTION = re.compile(r"options|choices|(option|choice)([a-j]|\d\d?)")
OPTION = re.compile(
    r"answeroptions|answerchoices|alternatives|alternativas|opciones|opções|optionen|endings"
    r"|(op|opt|answer|ans|answeroption|answerchoice|alternative|alt|ending|réponse|reponse|choix|proposition|opción"
    r"|opcion|respuesta|alternativa|opção|opcao|resposta|antwort|opzione|risposta|вариант|选项|選択肢|보기)([a-j]|\d\d?)"
    r"|(option|choice|answer)([a-j]|\d\d?)text"
)
DISTRACTOR = re.compile(r"(distract[eo]r|foil|(wrong|incorrect|false)(answer|option|choice)?)(s|[a-j]|\d\d?)?")
RIGHT_ANSWER = re.compile(r"(correct|right|true|best)(answer|option|choice)?s?|answer")
ANSWER_KEY = re.compile(r"(correct|right)(answer|option|choice|letter|index|idx)?s?|answer(key|index|idx|letter)|cop")
PASSAGES = _names(
    "passage passagetext readingpassage context paragraph article story stimulus vignette scenario casestudy"
    " contexte contexto kontext 지문"
)

# Words in the names of columns in which true duplicates differ too.
HELP_DESK = _names("agent assignee reporter requester customer resolution resolved priority severity ticket sla")
ABOUT_AN_ITEM = HELP_DESK | _names(
    "id ids uuid guid key number no nr index idx date time at created updated modified closed year author user"
    " owner by email phone address status state type kind category categories topic topics subject chapter section"
    " unit course exam quiz test grade level difficulty points marks score count tag tags label labels keywords"
    " component components version versions watchers sprint project team group channel language lang source"
    " reference references url link split answer answers reply replies response responses solution comment"
    " comments note notes explanation exp rationale feedback hint support objective skill standard"
    " attachment attachments"
)

TEXT_PAIRS = [
    (stem + first, stem + second)
    for stem in ("question", "text", "sentence", "title", "q")
    for first, second in ("12", "ab", ("left", "right"))
] + [("lefttext", "righttext"), ("left", "right")]
ID_PAIRS = [(stem + first, stem + second) for stem in ("qid", "id", "itemid") for first, second in ("12", "ab")] + [
    ("leftid", "rightid")
]
DUPLICATE_OF = (
    _names("duplicateof duplicateofid duplicateid dupeof dupof"),
    _names("duplicateids duplicates duplicatedissue duplicateissue dupid dupids outwardissuelinkduplicate"),
    _names("duplicate"),
)
LABELS = (_names("isduplicate isdup"), _names("label duplicate same match verdict correct confirmed"))
PAIR_SIDES = frozenset(name for pair in TEXT_PAIRS + ID_PAIRS for name in pair)
KNOWN = PAIR_SIDES.union(*IDS, *CREATED, *LABELS, *DUPLICATE_OF, TITLES, TEXTS, BODIES, {"scope"}).union(
    *OTHER_IDS, OTHER_CREATED, OTHER_TITLES, OTHER_TEXTS, OTHER_BODIES
)
OTHERS_ID = re.compile(r"(user|author|customer|tenant|account|org|course|product|project|category)id")
